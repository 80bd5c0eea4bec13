"""A pass's attention in a fixed number of launches, however many requests and prefixes it has.

The host describes the pass as `Tables`, and `TableAttention` reads nothing else. With `padded`
tables, a CUDA graph can therefore replay it.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from beamkit.kernels.attention import NO_WINDOW, CellMask, RowGroups, beam_attention
from beamkit.kernels.cells import write_cells
from beamkit.models.decoder import Heads, Visibility
from beamkit.models.kv import Stores
from beamkit.models.rows import Beams, Indices, PassRows, Spans, grouped, sharing_order
from beamkit.search.tables import grown, power_of_two, row_bucket

Array = TypeVar("Array")
_KERNEL_GROUP = 64


class Tables(NamedTuple, Generic[Array]):
    """Rows [G, B] and spans [G, 3] are those of `RowGroups`."""

    tokens: Array  # [4, N]: the token, its position, and the slot and cell for its key and value
    visible: Array  # [N, L / 8]; without columns for prompts, whose tokens see all before them
    text_rows: Array
    text_spans: Array
    source_spans: Array  # for the groups of `text_rows`
    prefix_rows: Array
    prefix_spans: Array


HostTables = Tables[NDArray[Any]]


class Longest(NamedTuple):
    """The most cells that a group reads from each store."""

    text: int
    source: int
    prefix: int


def row_groups(spans: Spans, rows: Indices, device: torch.device) -> tuple[Indices, Indices]:
    """The rows and spans of `RowGroups`, for those `rows` of `spans`."""
    if not len(rows):
        return np.zeros((0, 1), np.int64), np.zeros((0, 3), np.int64)
    # The reference copies each group's cells, so it gets few groups.
    members = grouped(spans, rows, _KERNEL_GROUP if beam_attention.runs_on(device) else None)
    last = members.max(1)
    first = spans.first[last]
    return members, np.stack([spans.slot[last], first, spans.end[last] - first], 1)


def _slot_groups(text: Spans, beams: Beams) -> tuple[Indices, Indices, Indices]:
    """A group for each slot: its rows, the span of its text, and the span of its source."""
    slots = int(text.slot[-1]) + 1
    members, spans = np.full((slots, beams.width), -1), np.zeros((2, slots, 3), np.int64)
    members.ravel()[text.slot * beams.width + beams.beam] = np.arange(len(text.slot))
    spans[:, :, 0] = np.arange(slots)
    spans[0, :, 2][text.slot], spans[1, :, 2][text.slot] = text.end, beams.source_length
    return members, spans[0], spans[1]


def tables_for(rows: PassRows, device: torch.device) -> tuple[HostTables, Longest]:
    tokens = np.array([rows.token, rows.position, rows.text.slot, rows.cell])
    prefixes = row_groups(rows.prefix, sharing_order(rows.prefix), device)
    tables: HostTables
    if rows.beams is None:
        members, spans = row_groups(rows.text, np.arange(len(rows.token)), device)
        unmasked = np.zeros((len(rows.token), 0), np.uint8)
        tables = Tables(tokens, unmasked, members, spans, spans[:0], *prefixes)
    else:
        tables = Tables(tokens, rows.beams.visible, *_slot_groups(rows.text, rows.beams), *prefixes)
    every = tables.text_spans, tables.source_spans, tables.prefix_spans
    return tables, Longest(*(int(spans[:, 2].max(initial=0)) for spans in every))


def padded(tables: HostTables, longest: Longest, stores: Stores) -> tuple[HostTables, Longest]:
    """A step's tables in one of few shapes. The added rows are in no group."""
    count, spare = tables.tokens.shape[1], stores.text.cells - 1
    slots = min(stores.text.slots, stores.source.slots or stores.text.slots)
    rows, groups = row_bucket(count), power_of_two(len(tables.prefix_rows))
    tokens = grown(tables.tokens, (4, rows), 0)
    tokens[3, count:] = spare
    bits = (spare + 7) // 8
    larger = Tables(
        tokens,
        grown(tables.visible[:, :bits], (rows, bits), 0),
        grown(tables.text_rows, (slots, 0), -1),
        grown(tables.text_spans, (slots, 3), 0),
        grown(tables.source_spans, (slots, 3), 0),
        grown(tables.prefix_rows, (groups, 0), -1),
        grown(tables.prefix_spans, (groups, 3), 0),
    )
    return larger, Longest(spare, max(stores.source.cells - 1, 0), power_of_two(longest.prefix))


class TableAttention:
    def __init__(self, uploaded: Sequence[Tensor], longest: Longest, stores: Stores):
        tables, self._stores = Tables(*uploaded), stores
        self.token, self.position, self._slot, self._cell = tables.tokens
        self._visible = tables.visible if tables.visible.shape[1] else None
        by_slot = self._visible is not None
        self._text = RowGroups(tables.text_rows, tables.text_spans, longest.text, by_slot, {})
        self._source = RowGroups(tables.text_rows, tables.source_spans, longest.source, True, {})
        self._prefix = RowGroups(tables.prefix_rows, tables.prefix_spans, longest.prefix, False, {})
        self._by_heads: dict[Heads, list[RowGroups]] = {}
        stores.text.position[self._slot, self._cell] = self.position.int()

    def _groups(self, layer: int) -> list[RowGroups]:
        """Of the text, the source and the prefixes. Only layers of one shape share their memos."""
        if (heads := self._stores.text.attentions[layer]) not in self._by_heads:
            every = self._text, self._source, self._prefix
            self._by_heads[heads] = [groups._replace(memo={}) for groups in every]
        return self._by_heads[heads]

    def _mask(self, part: Visibility, visible: Tensor | None, cells: Tensor) -> CellMask:
        return CellMask(visible, self.position, cells, part.window or NO_WINDOW, part.distance_bias)

    def attend(self, layer: int, part: Visibility, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        text, prefix, _ = self._stores
        write_cells.reference(text.layers[layer], self._slot, self._cell, k, v)
        out, log_mass = q.new_zeros(q.shape), None
        if not len(q):
            return out
        of_text, _, of_prefix = self._groups(layer)
        attend: Callable[..., None] = beam_attention
        if (cap := text.attentions[layer].soft_cap) is not None:
            attend = functools.partial(beam_attention.reference, soft_cap=cap)
        if of_prefix.longest:
            log_mass = q.new_full(q.shape[:2], -torch.inf, dtype=torch.float32)
            near = CellMask() if part.window is None else self._mask(part, None, prefix.position)
            attend(q, prefix.layers[layer], of_prefix, near, out, log_mass)
        mask = CellMask(self._visible)
        if self._visible is None or part.window is not None or part.distance_bias is not None:
            mask = self._mask(part, self._visible, text.position)
        attend(q, text.layers[layer], of_text, mask, out, log_mass)
        return out

    def attend_source(self, layer: int, q: Tensor) -> Tensor:
        out = q.new_zeros(q.shape)
        kv, groups = self._stores.source.layers[layer], self._groups(layer)[1]
        beam_attention(q, kv, groups, CellMask(), out, None)
        return out
