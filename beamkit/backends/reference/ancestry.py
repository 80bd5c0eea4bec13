"""Which cells each beam sees, so that KV need not move when beams change parents.

A request owns a row of cells, and each of its beams has a bit for each. A child takes its parent's
bits. A cell that no live beam sees is written over, so a row is about one hypothesis long, not K.
"""

import numpy as np
from numpy.typing import NDArray

from beamkit.backends.reference.kv import with_slack
from beamkit.backends.reference.rows import Indices
from beamkit.search.tables import grown

_WORD = 64
# [256, 8]: the places of a byte's 0 bits, lowest first.
_ZERO_BITS = np.argsort(np.arange(256)[:, None] >> np.arange(8) & 1, axis=1, kind="stable")
_BIT = (1 << np.arange(8)).astype(np.uint8)


def _bytes_for(cells: int) -> int:
    """In whole words, so that bits can be combined 64 at a time."""
    return -(-cells // _WORD) * (_WORD // 8)


class Ancestry:
    """On the host. No part of a step takes a Python loop, or time for each cell."""

    def __init__(self) -> None:
        self._visible: NDArray[np.uint8] = np.zeros((0, 1, 0), np.uint8)  # [S, K, L / 8]
        self.end = np.zeros(0, np.int64)  # [S]: no beam sees a cell from here on

    def _fit(self, slots: int, beams: int, cells: int) -> None:
        if _bytes_for(cells) > self._visible.shape[2]:
            cells = with_slack(cells)
        if slots > len(self.end):
            slots *= 2
        self._visible = grown(self._visible, (slots, beams, _bytes_for(cells)), 0)
        self.end = grown(self.end, (slots,), 0)

    def start(self, slot: int, cells: int) -> None:
        """Give `slot` one beam, which sees a prompt in the first `cells` cells."""
        self._fit(slot + 1, 1, cells + 1)
        whole, rest = divmod(cells, 8)
        self._visible[slot] = 0
        self._visible[slot, 0, :whole] = 0xFF
        self._visible[slot, 0, whole] = (1 << rest) - 1
        self.end[slot] = cells

    def extend(
        self, slot: Indices, beam: Indices, parent: Indices
    ) -> tuple[Indices, NDArray[np.uint8]]:
        """Let each of N live beams see what its parent saw, and the lowest cell that is free.

        A request's beams are neighbours. Returns their new cells [N] and their bits [N, L / 8].
        """
        edges = np.flatnonzero(np.concatenate([[True], slot[1:] != slot[:-1], [True]]))
        opens, counts = edges[:-1], edges[1:] - edges[:-1]
        requests = slot[opens]
        span = int((self.end[requests] + counts).max())
        self._fit(0, int(beam.max()) + 1, span)
        beams, size = self._visible.shape[1], _bytes_for(span)
        table = self._visible.reshape(-1, self._visible.shape[2])
        visible = np.ascontiguousarray(table.take(slot * beams + parent, 0)[:, :size])
        taken = np.bitwise_or.reduceat(visible.view(np.uint64), opens).view(np.uint8).ravel()

        # With the free cells of all requests numbered in one row, each beam looks up its number.
        free = np.bitwise_count(~taken).astype(np.int64)
        through = free.cumsum()
        rows = np.arange(len(slot))
        number = (through[::size] - free[::size] - opens).repeat(counts) + rows
        byte = through.searchsorted(number, "right")
        bit = _ZERO_BITS.take(
            8 * taken[byte].astype(np.int64) + number - through[byte] + free[byte]
        )
        byte -= (np.arange(len(opens)) * size).repeat(counts)
        visible.ravel()[rows * size + byte] |= _BIT.take(bit)
        whole_row = f"V{size}"  # as one item, which NumPy moves much faster
        table[:, :size].view(whole_row)[:, 0][slot * beams + beam] = visible.view(whole_row)[:, 0]
        cell = byte * 8 + bit
        self.end[requests] = np.maximum(self.end[requests], cell[edges[1:] - 1] + 1)
        return cell, visible
