"""KV storage in which a beam's keys and values are written once and never moved.

A request owns a row of cells. A mask says which cells each of its beams sees, and when beams
change parents only that mask is rearranged. A cell that no live beam sees is written over, so a
row is about one hypothesis long, not K.
"""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from beamkit.models.decoder import Decoder
from beamkit.models.memory import is_lazy, zeros_like_shape
from beamkit.search.tables import grown

_CELL_STEP = 32


def with_slack(cells: int) -> int:
    """The capacity that is allocated for so many cells."""
    return cells + max(_CELL_STEP, cells // 8)


class CellStore:
    """For each layer, keys and values as one tensor [2, S, KV heads, L, D]."""

    def __init__(self, decoder: Decoder, device: torch.device, dtype: torch.dtype):
        shape = (2, 0, decoder.kv_heads, 0, decoder.head_size)
        self.layers = [torch.zeros(shape, device=device, dtype=dtype) for _ in decoder.blocks]
        self.moves = 0
        self._cells = 0  # none from here on has been written

    @property
    def bytes(self) -> int:
        return sum(layer[:, :, :, : with_slack(self._cells)].nbytes for layer in self.layers)

    def fit(self, slots: int, cells: int, most: int = 0) -> None:
        """Make room for `slots` rows of `cells`. Anything beyond them may be dropped.

        Where room costs nothing until it is written, rows get the `most` that they can come to.
        """
        _, have_slots, heads, have_cells, size = self.layers[0].shape
        if slots <= have_slots and cells <= have_cells:
            self._cells = max(self._cells, cells)
            return
        self.moves += 1
        rows, columns = slice(min(slots, have_slots)), slice(min(cells, self._cells))
        self._cells, room = cells, with_slack(max(cells, most * is_lazy(self.layers[0])))
        for layer, old in enumerate(self.layers):
            # Zeros: attention multiplies a hidden cell by 0, which would not hide a NaN.
            new = zeros_like_shape(old, 2, slots, heads, room, size)
            new[:, rows, :, columns] = old[:, rows, :, columns]
            self.layers[layer] = new

    def wipe(self, slot: int) -> None:
        for layer in self.layers:
            layer[:, slot : slot + 1, :, : self._cells] = 0


class Ancestry:
    """Which cells each beam sees, and the position of the token in each cell. On the host."""

    def __init__(self) -> None:
        self.visible: NDArray[np.bool_] = np.zeros((0, 1, 0), bool)  # [S, K, L]
        self.position: NDArray[np.int64] = np.zeros((0, 0), np.int64)  # [S, L]
        self.cells = 0  # no beam sees a cell from here on

    def _fit(self, slots: int, beams: int, cells: int) -> None:
        if cells > self.position.shape[1]:
            cells = with_slack(cells)
        self.visible = grown(self.visible, (slots, beams, cells), False)
        self.position = grown(self.position, (slots, cells), 0)

    def start(self, slot: int, first_position: int, cells: int) -> None:
        """Give `slot` one beam, which sees a prompt in the first `cells` cells."""
        self._fit(slot + 1, 1, cells)
        self.visible[slot] = False
        self.visible[slot, 0, :cells] = True
        self.position[slot, :cells] = np.arange(first_position, first_position + cells)
        self.cells = max(self.cells, cells)

    def extend(
        self,
        slots: NDArray[np.int64],
        parents: NDArray[np.int64],
        alive: NDArray[np.bool_],
        positions: NDArray[np.int64],
    ) -> NDArray[np.int64]:
        """Let each live beam [R, K] see what its parent saw, and one new cell, returned as [N]."""
        beams = alive.shape[1]
        span = self.cells + beams
        self._fit(0, beams, span)
        visible = self.visible[slots[:, None], parents, :span] & alive[:, :, None]
        free = np.argsort(visible.any(1), axis=1, kind="stable")
        request, beam = np.nonzero(alive)
        cell = free[request, alive.cumsum(1)[request, beam] - 1]
        visible[request, beam, cell] = True
        self.visible[slots, :beams, :span] = visible
        self.position[slots[request], cell] = positions[request]
        self.cells = int(np.flatnonzero(visible.any((0, 1)))[-1]) + 1
        return cell


@dataclass(frozen=True, eq=False)
class SharedPrefix:
    """Leading tokens that several prompts have in common; for each layer [2, KV heads, T, D]."""

    length: int
    layers: list[Tensor]
