"""Attention on the CPU kernel, where a few rows at a time visit only the cells that they see."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from beamkit.kernels.cells import write_cells
from beamkit.kernels.gathered import GROUP, Reach, gathered_attention
from beamkit.models.attention import PromptAttention, Segment, StepInputs
from beamkit.models.decoder import SelfAttention
from beamkit.models.kv import CellStore, SharedPrefix

Indices = NDArray[np.int64]
_NO_BIAS = np.zeros((1, 0), np.float32)


def _grouped(rows: Indices, owner: Indices) -> Indices:
    """[G, 4]: runs of `rows` with one `owner`, which is sorted, cut into groups."""
    first, end = (np.searchsorted(owner, owner, side) for side in ("left", "right"))
    tops = np.flatnonzero((np.arange(len(owner)) - first) % GROUP == 0)
    return rows[np.minimum(tops[:, None] + np.arange(GROUP), end[tops, None] - 1)]


def _reach(rows: Indices, spans: Sequence[Any], cells: Indices, bias: NDArray[np.float32]) -> Reach:
    columns = np.stack(np.broadcast_arrays(*spans, rows[:, 0])[:-1], 1)
    parts = rows, columns, cells, bias.reshape(len(bias), -1)
    return Reach(*(torch.from_numpy(np.ascontiguousarray(part)) for part in parts))


def _hiding(seen: NDArray[np.bool_]) -> NDArray[np.float32]:
    """[cells, 4] to a bias for all heads."""
    return np.where(seen, np.float32(0), np.float32(-np.inf))[None]


def _of_prefix(length: int, rows: Indices, position: Indices, window: int | None) -> Reach:
    """`position` [N] is that of every row, behind the prefix or not."""
    groups, cells = _grouped(rows, 0 * rows), np.arange(length)
    if window is None:
        return _reach(groups, (0, 0, length, 0), cells, _NO_BIAS)
    seen = position[groups][:, None] - cells[:, None] < window
    return _reach(groups, (0, 0, length, length * np.arange(len(groups))), cells, _hiding(seen))


def _attend(q: Tensor, stores: Sequence[Tensor], reaches: Sequence[Reach]) -> Tensor:
    out, log_mass = q.new_zeros(q.shape), q.new_full(q.shape[:2], -torch.inf)
    for kv, reach in zip(stores, reaches, strict=True):
        gathered_attention(q, kv, reach, out, log_mass)
    return out


class GatheredAttention:
    """Does what `BeamAttention` does. Rows are in the order of their slots."""

    def __init__(
        self,
        inputs: StepInputs[Tensor],
        own: CellStore,
        source: CellStore,
        prefixes: Mapping[SharedPrefix, Sequence[int]],
    ):
        self._own, self._source, self._prefixes = own.layers, source.layers, prefixes
        self._visible, self._distance = inputs.visible.numpy(), inputs.distance.numpy()
        _, self._position, slot, self._beam, _ = inputs.rows.numpy()
        self._groups = _grouped(np.arange(len(slot)), slot)
        self._slot = slot[self._groups[:, 0]]
        self._places = inputs.rows[2], inputs.rows[4]
        lengths = inputs.in_source.numpy().sum(1)[self._slot]
        spans = self._slot, 0, lengths, 0
        self._of_source = _reach(self._groups, spans, np.arange(lengths.max()), _NO_BIAS)
        self._reaches: dict[Hashable, list[Reach]] = {}

    def _of_own(self, own: SelfAttention) -> Reach:
        seen = self._visible[self._slot[:, None], self._beam[self._groups]]  # [G, 4, L]
        if own.window is not None:
            seen &= self._distance[self._slot, None] < own.window
        group, cell = np.divmod(np.flatnonzero(seen.any(1)), seen.shape[2])
        edges = np.searchsorted(group, np.arange(len(seen) + 1))
        bias = _hiding(seen[group, :, cell])
        if (table := own.distance_bias) is not None:
            distance = np.minimum(self._distance[self._slot[group], cell], len(table) - 1)
            bias = bias.reshape(1, -1) + table.numpy().T.take(distance.repeat(GROUP), 1)
        spans = self._slot, edges[:-1], np.diff(edges), edges[:-1]
        return _reach(self._groups, spans, cell, bias)

    def attend(self, layer: int, own: SelfAttention, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        write_cells(kv := self._own[layer], *self._places, k, v)
        if own.sight not in self._reaches:
            self._reaches[own.sight] = [self._of_own(own)] + [
                _of_prefix(prefix.length, np.array(rows), self._position, own.window)
                for prefix, rows in self._prefixes.items()
            ]
        stores = [kv, *(prefix.layers[layer][:, None] for prefix in self._prefixes)]
        return _attend(q, stores, self._reaches[own.sight])

    def attend_source(self, layer: int, q: Tensor) -> Tensor:
        return _attend(q, [self._source[layer]], [self._of_source])


def _causal(length: int, window: int | None) -> Reach:
    """Every group ends in the same triangle, so they all read the tail of one bias."""
    tokens = np.arange(length)
    groups = _grouped(tokens, 0 * tokens)
    top, window = groups[:, 0], window or length
    first, end = np.maximum(top + 1 - window, 0), groups[:, -1] + 1
    back = length + np.arange(GROUP) - np.arange(length + GROUP)[:, None]
    spans = 0, first, end - first, length - (top - first)
    return _reach(groups, spans, tokens, _hiding((back >= 0) & (back < window)))


class GatheredPromptAttention(PromptAttention):
    def __init__(self, segments: Sequence[Segment]):
        super().__init__(segments)
        self._reaches: dict[Hashable, list[Reach]] = {}

    def _mix(self, segment: Segment, layer: int, window: int | None, q: Tensor) -> Tensor:
        length, offset = len(segment.tokens), segment.offset
        if (key := (length, offset, window)) not in self._reaches:
            self._reaches[key] = [_causal(length, window)]
            if segment.prefix:
                rows = np.arange(length)
                self._reaches[key].append(_of_prefix(offset, rows, rows + offset, window))
        stores = [segment.layers[layer][:, None]]
        if segment.prefix:
            stores.append(segment.prefix.layers[layer][:, None])
        return _attend(q, stores, self._reaches[key])
