"""The rows of one pass through the decoder, and the cells that each reads. On the host."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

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


def _opens(spans: Spans, rows: Indices) -> NDArray[np.bool_]:
    """Which of `rows` reads another run of cells than the one before it."""
    slot, first = spans.slot[rows], spans.first[rows]
    return np.concatenate([[True], (slot[1:] != slot[:-1]) | (first[1:] != first[:-1])])


def sharing_order(spans: Spans) -> Indices:
    """The rows whose span is not empty, with those that share one side by side."""
    rows = np.flatnonzero(spans.end > spans.first)
    return rows[spans.first[rows].argsort(kind="stable")]


def count_runs(spans: Spans, rows: Indices) -> int:
    return int(_opens(spans, rows).sum())


def grouped(spans: Spans, rows: Indices, size: int) -> Indices:
    """[G, size], padded with -1: neighbours among `rows` that read one run of cells, in groups."""
    at = np.arange(len(rows))
    rank = at - np.maximum.accumulate(at * _opens(spans, rows))
    tops = np.flatnonzero(rank % size == 0)
    members, ends = tops[:, None] + np.arange(size), np.append(tops[1:], len(rows))
    return np.where(members < ends[:, None], rows.take(members, mode="clip"), -1)
