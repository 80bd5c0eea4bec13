"""KV storage in which a token's keys and values are written once, to a cell of their own."""

from typing import NamedTuple

import torch
from torch import Tensor

from beamkit.backends.budget import cell_bytes
from beamkit.backends.host_memory import is_lazy, zeros_like_shape
from beamkit.models.network import Network

_CELL_STEP = 32


def with_slack(cells: int) -> int:
    """The capacity that is allocated for so many cells."""
    return cells + max(_CELL_STEP, cells // 8)


class CellStore:
    """S slots of L cells. For each layer, keys and values are a tensor [2, S, KV heads, L, D]."""

    def __init__(self, decoder: Network, device: torch.device, dtype: torch.dtype):
        self.attentions = decoder.attentions
        shapes = [(2, 0, heads.kv_count, 0, heads.size) for heads in self.attentions]
        stored = decoder.kv_dtype or dtype
        self.layers = [torch.zeros(shape, device=device, dtype=stored) for shape in shapes]
        self.position = torch.zeros(0, 0, dtype=torch.int32, device=device)  # of each cell's token
        self.computed_in = dtype  # which may be wider than what is stored
        self.slots = self.cells = 0
        self.moves = 0  # how often its tensors have been replaced
        self._cell_bytes = cell_bytes(decoder, dtype)
        self._written = 0  # no cell from here on has been

    @property
    def bytes(self) -> int:
        """Of the part in use."""
        return self.slots * min(self.cells, with_slack(self._written)) * self._cell_bytes

    def fit(self, slots: int, cells: int, most: int) -> None:
        """Make room for `slots` rows of `cells`, which may come to `most`. The rest may be dropped.

        Each move copies all that is stored, so the room doubles. Where it costs nothing
        until it is written, it is all taken at once.
        """
        if slots > self.slots or cells >= self.cells:
            self._written = min(cells, self._written)
            wanted = most if is_lazy(self.position) else min(most, 2 * cells)
            self.move(slots, with_slack(wanted))
        self._written = max(self._written, cells)

    def move(self, slots: int, cells: int, kept: Tensor | None = None) -> None:
        """Change the size, a layer at a time. `kept` names the cells that are to come first."""
        self.moves += 1
        rows = slice(min(slots, self.slots))
        self._written = min(self._written, max(cells - 1, 0)) if kept is None else len(kept)
        filled = slice(self._written)
        taken = filled if kept is None else kept
        for layer, old in enumerate(self.layers):
            # Zeros: attention multiplies a hidden cell by 0, which would not hide a NaN.
            new = zeros_like_shape(old, 2, slots, old.shape[2], cells, old.shape[4])
            new[:, rows, :, filled] = old[:, rows, :, taken]
            self.layers[layer] = new
        position = zeros_like_shape(self.position, slots, cells)
        position[rows, filled] = self.position[rows, taken]
        self.position, self.slots, self.cells = position, slots, cells

    def wipe(self, slot: int) -> None:
        for layer in self.layers:
            layer[:, slot : slot + 1, :, : self._written] = 0


class Stores(NamedTuple):
    """What a pass of the decoder reads. It writes to `text`."""

    text: CellStore  # prompts, and what is generated after them
    prefix: CellStore  # leading tokens that several prompts share, end to end in one slot
    source: CellStore  # an encoder's output, as cross-attention reads it
