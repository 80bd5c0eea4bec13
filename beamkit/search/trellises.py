"""The trellises of all running searches, which take in a step without a loop over them."""

import numpy as np
from numpy.typing import NDArray

from beamkit.search.tables import grown
from beamkit.search.transition import RECORD_ROWS, Readout
from beamkit.search.trellis import Trellis

_PAGE = 64  # steps


class Trellises:
    """Steps collect in one table, from which each trellis gets them a page at a time."""

    def __init__(self) -> None:
        self._trellises: dict[int, Trellis] = {}
        self._pages = np.zeros((0, _PAGE, RECORD_ROWS, 1), np.float32)
        self._filled = np.zeros(0, np.int64)

    def start(self, slot: int, trellis: Trellis) -> None:
        if slot >= len(self._filled):
            self._filled = grown(self._filled, (2 * slot + 1,), 0)
        self._trellises[slot], self._filled[slot] = trellis, 0

    def drop(self, slot: int) -> None:
        self._trellises.pop(slot, None)

    def take_in(self, slots: NDArray[np.int64], readout: Readout) -> list[int]:
        """Returns the slots whose search has ended, and whose trellis is now whole."""
        beams = readout.packed.shape[2]
        if len(self._filled) > len(self._pages) or beams > self._pages.shape[3]:
            self._pages = grown(self._pages, (len(self._filled), 0, 0, beams), 0)
        filled = self._filled[slots] + 1
        self._pages[slots, filled - 1, :, :beams] = readout.packed
        ended = ~readout.alive.T.copy().any(0)  # NumPy is slow along a short last axis
        due = ended | (filled == _PAGE)
        self._filled[slots] = filled * ~due
        for slot, steps in zip(slots[due].tolist(), filled[due].tolist(), strict=True):
            self._trellises[slot].extend(self._pages[slot, :steps])
        done: list[int] = slots[ended].tolist()
        for slot in done:
            self._trellises.pop(slot).done = True
        return done
