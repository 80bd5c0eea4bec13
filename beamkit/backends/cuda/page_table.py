"""Which pages each slot has, on the host and on the device."""

import numpy as np
import torch
from numpy.typing import NDArray

from beamkit.backends.cuda.pages import PageIds, Pages
from beamkit.search.tables import upload

Indices = NDArray[np.int64]


def counted_out(counts: Indices) -> tuple[Indices, Indices]:
    """For runs of these lengths end to end: each item's run, and its number within that run."""
    run = np.arange(len(counts)).repeat(counts)
    return run, np.arange(len(run)) - (counts.cumsum() - counts)[run]


class PageTable:
    def __init__(self, pool: Pages, slots: int, width: int):
        self.pool = pool
        self.on_host = np.zeros((slots, width), np.int32)
        self.on_device = torch.zeros(slots, width, dtype=torch.int32, device=pool.device)
        self.held = np.zeros(slots, np.int64)  # how many of a slot's pages are its own

    def _write(self, slot: Indices, column: Indices, pages: PageIds) -> None:
        changes = np.array([slot * self.on_host.shape[1] + column, pages], np.int32)
        self.on_host.ravel()[changes[0]] = pages
        places, values = upload(changes, self.pool.device)
        self.on_device.view(-1)[places] = values

    def extend(self, slots: Indices, counts: Indices) -> None:
        """Give each slot so many more pages."""
        run, number = counted_out(counts)
        if len(slot := slots[run]):
            self._write(slot, self.held[slot] + number, self.pool.take(len(slot)))
            self.held[slots] += counts

    def borrow(self, slots: Indices, pages: list[PageIds]) -> None:
        """Let each slot read pages that are not its own."""
        run, number = counted_out(np.array(list(map(len, pages))))
        self._write(slots[run], number, np.concatenate(pages))

    def release(self, slots: Indices) -> None:
        run, number = counted_out(self.held[slots])
        self.pool.give_back(self.on_host[slots[run], number])
        self.held[slots] = 0
