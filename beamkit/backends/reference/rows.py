"""The rows of one pass through the decoder, and the cells that each reads. On the host."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from beamkit.search.tables import row_bucket

Indices = NDArray[np.int64]


class Spans(NamedTuple):
    """For each row [N], a run of cells in a store."""

    slot: Indices
    first: Indices
    end: Indices


class Beams(NamedTuple):
    """What the rows of a decode step have, and those of a prompt do not."""

    beam: Indices  # [N]
    visible: NDArray[np.uint8]  # [N, L / 8]: a bit for each cell of its slot that it sees
    width: int  # of the widest request
    source_length: Indices  # [N]


class PassRows(NamedTuple):
    """N tokens. Those of one request are neighbours, and a prompt's are in order."""

    token: Indices
    position: Indices
    cell: Indices  # for its key and value
    text: Spans
    prefix: Spans  # empty for a row that is behind none
    beams: Beams | None = None


def sharing_order(spans: Spans) -> Indices:
    """The rows whose span is not empty, with those that share one side by side."""
    rows = np.flatnonzero(spans.end > spans.first)
    return rows[spans.first[rows].argsort()]


def grouped(spans: Spans, rows: Indices, size: int | None) -> Indices:
    """[G, size], padded with -1: neighbours among `rows` that read one run of cells, in groups.

    Without a `size`, there are at most twice as many groups as runs.
    """
    slot, first = spans.slot[rows], spans.first[rows]
    changes = (slot[1:] != slot[:-1]) | (first[1:] != first[:-1])
    edges = np.flatnonzero(np.concatenate([[True], changes, [True]]))
    size = size or row_bucket(-(-len(rows) // (len(edges) - 1)))
    pieces = -((edges[:-1] - edges[1:]) // size)
    starts = edges[:-1] - size * (pieces.cumsum() - pieces)
    members = starts.repeat(pieces)[:, None] + np.arange(pieces.sum() * size).reshape(-1, size)
    return np.where(
        members < edges[1:].repeat(pieces)[:, None], rows.take(members, mode="clip"), -1
    )
