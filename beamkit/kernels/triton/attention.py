"""One program for each group, KV head and tile of query rows, with a running softmax."""

import functools

import torch
import triton
import triton.language as tl
from torch import Tensor

from beamkit.kernels.attention import CellMask, RowGroups


# These change from pass to pass, and each kind of value would be compiled for anew.
@triton.jit(do_not_specialize=["members", "visible_row", "position_slot", "window", "distances"])
def _beam_attention(
    q: tl.tensor,
    keys: tl.tensor,
    values: tl.tensor,
    rows: tl.tensor,
    spans: tl.tensor,
    visible: tl.tensor,
    positions: tl.tensor,
    cell_positions: tl.tensor,
    distance_bias: tl.tensor,
    out: tl.tensor,
    log_mass: tl.tensor,
    q_row: int,
    kv_slot: int,
    kv_head: int,
    kv_cell: int,
    members: int,
    visible_row: int,
    position_slot: int,
    window: int,
    distances: int,
    HEADS: tl.constexpr,
    SHARERS: tl.constexpr,
    SIZE: tl.constexpr,
    PADDED: tl.constexpr,
    LINES: tl.constexpr,
    CELLS: tl.constexpr,
    BY_BITS: tl.constexpr,
    BY_POSITION: tl.constexpr,
    BIASED: tl.constexpr,
    JOINS: tl.constexpr,
) -> None:
    group, stored_head = tl.program_id(0).to(tl.int64), tl.program_id(1).to(tl.int64)
    # A line of the query is one head of one row.
    line, feature = tl.program_id(2) * LINES + tl.arange(0, LINES), tl.arange(0, PADDED)
    member, head = line // SHARERS, stored_head * SHARERS + line % SHARERS
    row = tl.load(rows + group * members + member, mask=member < members, other=-1)
    is_row, is_feature = row >= 0, (feature < SIZE)[None, :]
    slot, first = tl.load(spans + group * 3), tl.load(spans + group * 3 + 1)
    count = tl.where(tl.max(row) >= 0, tl.load(spans + group * 3 + 2), 0).to(tl.int32)
    is_line = is_row[:, None] & is_feature
    query = tl.load(
        q + (row * q_row + head * SIZE)[:, None] + feature[None, :], mask=is_line, other=0.0
    )
    if BY_POSITION:
        position = tl.load(positions + row, mask=is_row, other=0).to(tl.int32)

    peak, total = tl.full([LINES], -float("inf"), tl.float32), tl.zeros([LINES], tl.float32)
    mixed = tl.zeros([LINES, PADDED], tl.float32)
    start = slot * kv_slot + stored_head * kv_head
    for done in range(0, count, CELLS):
        at = done + tl.arange(0, CELLS)
        cell, is_cell = first + at, at < count
        stored = start + cell[:, None] * kv_cell + feature[None, :]
        is_stored = is_cell[:, None] & is_feature
        key = tl.load(keys + stored, mask=is_stored, other=0.0)
        scores = tl.dot(query, tl.trans(key), input_precision="ieee")
        seen = is_row[:, None] & is_cell[None, :]
        if BY_BITS:
            bytes_at = visible + (row * visible_row)[:, None] + (cell >> 3)[None, :]
            byte = tl.load(bytes_at, mask=seen, other=0).to(tl.int32)
            seen = seen & ((byte >> (cell & 7).to(tl.int32)[None, :] & 1) != 0)
        if BY_POSITION:
            behind = tl.load(cell_positions + slot * position_slot + cell, mask=is_cell, other=0)
            distance = position[:, None] - behind[None, :]
            seen = seen & (distance >= 0) & (distance < window)
            if BIASED:
                entry = tl.minimum(distance, distances - 1) * HEADS + head[:, None]
                scores += tl.load(distance_bias + entry, mask=seen, other=0.0).to(tl.float32)
        scores = tl.where(seen, scores, -float("inf"))
        higher = tl.maximum(peak, tl.max(scores, 1))
        shift = tl.where(higher == -float("inf"), 0.0, higher)
        weights, fade = tl.exp(scores - shift[:, None]), tl.exp(peak - shift)
        value = tl.load(values + stored, mask=is_stored, other=0.0)
        added = tl.dot(weights.to(value.dtype), value, input_precision="ieee")
        mixed = mixed * fade[:, None] + added
        total = total * fade + tl.sum(weights, 1)
        peak = higher

    saw = is_row & (total != 0)
    written = out + ((row * HEADS + head) * SIZE)[:, None] + feature[None, :]
    if JOINS:
        earlier = tl.load(log_mass + row * HEADS + head, mask=saw, other=0.0)
        higher = tl.maximum(peak, earlier)
        kept, fade = tl.exp(earlier - higher), tl.exp(peak - higher)
        before = tl.load(written, mask=is_line, other=0.0).to(tl.float32)
        mixed = mixed * fade[:, None] + before * kept[:, None]
        total = total * fade + kept
        tl.debug_barrier()  # several threads read a line's mass, and one writes it
        tl.store(log_mass + row * HEADS + head, higher + tl.log(total), mask=saw)
    mixed = mixed / tl.where(saw, total, 1.0)[:, None]
    tl.store(written, mixed.to(query.dtype), mask=saw[:, None] & is_feature)


@functools.cache
def _is_before_ampere(device: torch.device) -> bool:
    """Triton uses no tensor cores on such a GPU, as a T4 is."""
    return device.type == "cuda" and torch.cuda.get_device_capability(device) < (8, 0)


def launch(
    q: Tensor,
    kv: Tensor,
    groups: RowGroups,
    mask: CellMask,
    out: Tensor,
    log_mass: Tensor | None,
) -> None:
    (_, heads, size), (count, members) = q.shape, groups.rows.shape
    q = q if q.stride()[1:] == (size, 1) else q.contiguous()
    assert kv.stride(4) == 1 and out.is_contiguous()
    sharers, padded = heads // kv.shape[2], max(16, triton.next_power_of_2(size))
    # Tiles of at most 16 KB, so that any GPU's shared memory holds two stages of them. A product
    # without tensor cores is in registers, which larger tiles would spill. tl.dot takes 16 or more.
    small = q.dtype == torch.float32 or _is_before_ampere(q.device)
    cells = min(32 if small else 64, max(16, 2**14 // (padded * q.element_size())))
    lines = 16 if small else min(cells, max(16, triton.next_power_of_2(members * sharers)))
    optional = mask.visible, mask.position, mask.cell_position, mask.distance_bias
    _beam_attention[(count, kv.shape[2], triton.cdiv(members * sharers, lines))](
        q,
        kv[0],
        kv[1],
        groups.rows,
        groups.spans,
        *(q if part is None else part for part in optional),
        out,
        q if log_mass is None else log_mass,
        q.stride(0),
        *kv.stride()[1:4],
        members,
        0 if mask.visible is None else mask.visible.stride(0),
        0 if mask.cell_position is None else mask.cell_position.stride(0),
        mask.window,
        0 if mask.distance_bias is None else len(mask.distance_bias),
        HEADS=heads,
        SHARERS=sharers,
        SIZE=size,
        PADDED=padded,
        LINES=lines,
        CELLS=cells,
        BY_BITS=mask.visible is not None,
        BY_POSITION=mask.position is not None,
        BIASED=mask.distance_bias is not None,
        JOINS=log_mass is not None,
        num_stages=2,
    )
