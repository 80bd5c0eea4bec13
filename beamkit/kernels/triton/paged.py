"""One program for each group, KV head, tile of query rows and split, with a running softmax.

Where several programs read a row's cells, each leaves a part, and a second kernel joins those.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
import triton
import triton.language as tl
from torch import Tensor

from beamkit.kernels.gate import capability
from beamkit.kernels.paged import Reading, Scores
from beamkit.kernels.storing import PAGE, PagedLayer
from beamkit.kernels.triton.fp8 import LARGEST


# These change from pass to pass, and each kind of value would be compiled for anew.
@triton.jit(
    do_not_specialize=[
        *("pages_row", "visible_run", "visible_row", "window", "distances"),
        *("rows", "splits", "part"),
    ],
    do_not_specialize_on_alignment=["groups", "pages", "positions"],
)
def _paged_attention(
    q: tl.tensor,
    keys: tl.tensor,
    values: tl.tensor,
    key_scales: tl.tensor,
    value_scales: tl.tensor,
    groups: tl.tensor,
    pages: tl.tensor,
    visible: tl.tensor,
    positions: tl.tensor,
    cell_positions: tl.tensor,
    distance_bias: tl.tensor,
    out: tl.tensor,
    masses: tl.tensor,
    q_row: int,
    pages_row: int,
    visible_run: int,
    visible_row: int,
    window: int,
    distances: int,
    rows: int,
    splits: int,
    part: int,
    scale: float,
    SOFT_CAP: tl.constexpr,
    HEADS: tl.constexpr,
    STORED: tl.constexpr,
    SIZE: tl.constexpr,
    PADDED: tl.constexpr,
    LINES: tl.constexpr,
    CELLS: tl.constexpr,
    PAGE: tl.constexpr,
) -> None:
    """The scales, `visible`, the positions, the bias and `masses` may be None."""
    stored_head, group = tl.program_id(0) % STORED, groups + tl.program_id(0) // STORED * 5
    first_row, members = tl.load(group).to(tl.int64), tl.load(group + 1).to(tl.int32)
    run, cells = tl.load(group + 2).to(tl.int64), tl.load(group + 3).to(tl.int32)
    common = tl.load(group + 4).to(tl.int32)
    # A line of the query is one head of one row.
    line, feature = tl.program_id(1) * LINES + tl.arange(0, LINES), tl.arange(0, PADDED)
    member = line // (HEADS // STORED)
    head, row = stored_head * (HEADS // STORED) + line % (HEADS // STORED), first_row + member
    is_row, is_feature = member < members, (feature < SIZE)[None, :]
    is_line = is_row[:, None] & is_feature
    query = tl.load(
        q + (row * q_row + head * SIZE)[:, None] + feature[None, :], mask=is_line, other=0.0
    )
    if key_scales is not None:  # a GPU widens FP8 to float16 in one instruction
        query = query.to(tl.float16)
    if positions is not None:
        position = tl.load(positions + row, mask=is_row, other=0).to(tl.int32)

    share = tl.cdiv(tl.cdiv(cells, CELLS), splits)
    start = tl.program_id(2) * share
    end = tl.minimum(tl.cdiv(cells, CELLS), start + share)
    end = tl.where(tl.program_id(1) * LINES < members * (HEADS // STORED), end, 0)
    peak, total = tl.full([LINES], -float("inf"), tl.float32), tl.zeros([LINES], tl.float32)
    mixed = tl.zeros([LINES, PADDED], tl.float32)
    for tile in range(start, end):
        cell = tile * CELLS + tl.arange(0, CELLS)
        is_cell = cell < cells
        if CELLS <= PAGE:
            page = tl.load(pages + run * pages_row + tile * CELLS // PAGE).to(tl.int64)
        else:
            page = tl.load(pages + run * pages_row + cell // PAGE, mask=is_cell, other=0)
            page = page.to(tl.int64)
        stored = (page * STORED + stored_head) * PAGE + cell % PAGE
        at, is_stored = stored[:, None] * SIZE + feature[None, :], is_cell[:, None] & is_feature
        key = tl.load(keys + at, mask=is_stored, other=0.0).to(query.dtype)
        scores = tl.dot(query, tl.trans(key), input_precision="ieee") * scale
        if key_scales is not None:
            scores *= tl.load(key_scales + stored, mask=is_cell, other=0.0)[None, :]
        if SOFT_CAP is not None:
            scores = SOFT_CAP * (2 / (1 + tl.exp(-2 * scores / SOFT_CAP)) - 1)
        seen = is_row[:, None] & is_cell[None, :]
        if visible is not None:
            own = (run * visible_run + member * visible_row)[:, None] + (cell - common)[None, :]
            seen &= tl.load(visible + own, mask=seen & (cell >= common)[None, :], other=1) != 0
        if positions is not None:
            behind = tl.load(cell_positions + page * PAGE + cell % PAGE, mask=is_cell, other=0)
            distance = position[:, None] - behind[None, :]
            seen &= (distance >= 0) & (distance < window)
            if distance_bias is not None:
                entry = tl.minimum(distance, distances - 1) * HEADS + head[:, None]
                scores += tl.load(distance_bias + entry, mask=seen, other=0.0).to(tl.float32)
        scores = tl.where(seen, scores, -float("inf"))
        higher = tl.maximum(peak, tl.max(scores, 1))
        shift = tl.where(higher == -float("inf"), 0.0, higher)
        weights, fade = tl.exp(scores - shift[:, None]), tl.exp(peak - shift)
        total, peak = total * fade + tl.sum(weights, 1), higher
        if key_scales is not None:  # times LARGEST, or float16 would lose the small weights
            weights *= tl.load(value_scales + stored, mask=is_cell, other=0.0)[None, :] * LARGEST
        value = tl.load(values + at, mask=is_stored, other=0.0).to(query.dtype)
        mixed = tl.dot(
            weights.to(value.dtype), value, mixed * fade[:, None], input_precision="ieee"
        )

    if key_scales is not None:
        mixed /= LARGEST
    mixed /= tl.where(total == 0, 1.0, total)[:, None]
    written = ((part + tl.program_id(2)).to(tl.int64) * rows + row) * HEADS + head
    result = mixed.to(out.dtype.element_ty)
    tl.store(out + written[:, None] * SIZE + feature[None, :], result, mask=is_line)
    if masses is not None:
        tl.store(masses + written, peak + tl.log(total), mask=is_row)


@triton.jit(do_not_specialize=["lines", "parts"])
def _join_parts(
    mixtures: tl.tensor,
    masses: tl.tensor,
    out: tl.tensor,
    lines: int,
    parts: int,
    SIZE: tl.constexpr,
    PADDED: tl.constexpr,
    LINES: tl.constexpr,
) -> None:
    line = tl.program_id(0).to(tl.int64) * LINES + tl.arange(0, LINES)[:, None]
    feature = tl.arange(0, PADDED)[None, :]
    real = (line < lines) & (feature < SIZE)
    peak, total = tl.full([LINES, 1], -float("inf"), tl.float32), tl.zeros([LINES, 1], tl.float32)
    mixed = tl.zeros([LINES, PADDED], tl.float32)
    for part in range(parts):
        mass = tl.load(masses + part * lines + line, mask=line < lines, other=0.0)
        higher = tl.maximum(peak, mass)
        shift = tl.where(higher == -float("inf"), 0.0, higher)
        weight, fade = tl.exp(mass - shift), tl.exp(peak - shift)
        mixture = tl.load(mixtures + (part * lines + line) * SIZE + feature, mask=real, other=0.0)
        mixed, total, peak = mixed * fade + mixture * weight, total * fade + weight, higher
    mixed /= tl.where(total == 0, 1.0, total)
    tl.store(out + line * SIZE + feature, mixed.to(out.dtype.element_ty), mask=real)


class Tiles(NamedTuple):
    lines: int
    cells: int
    warps: int
    stages: int


def tiles_for(q: Tensor, kv: Tensor, lines: int, padded: int) -> Tiles:
    """Within any GPU's shared memory. `tl.dot` takes 16 lines and 16 cells at least."""
    # A product without tensor cores is in registers, which larger tiles would spill.
    if q.dtype == torch.float32 or capability(q.device) < (8, 0):
        return Tiles(16, 32 if padded <= 128 else 16, 4, 2)
    lines = min(64 if padded <= 128 else 32, max(16, triton.next_power_of_2(lines)))
    if lines > 16:
        return Tiles(lines, 64 if padded <= 128 else 32, 4, 2)
    return Tiles(16, 32 if padded <= 256 else 16, 1 if padded <= 64 else 4, 3)


def launch(q: Tensor, layer: PagedLayer, readings: Sequence[Reading], rule: Scores) -> Tensor:
    (rows, heads, size), stored = q.shape, layer.kv.shape[2]
    q = q if q.stride()[1:] == (size, 1) else q.contiguous()
    padded, parts = max(16, triton.next_power_of_2(size)), sum(one.splits for one in readings)
    out = mixtures = q.new_empty(q.shape)
    masses, part = None, 0
    if parts > 1:
        mixtures = q.new_empty(parts, *q.shape, dtype=torch.float32)
        masses = mixtures.new_empty(parts, rows, heads)
    for reading in readings:
        lines = reading.members * heads // stored
        tiles, placed = tiles_for(q, layer.kv, lines, padded), rule.go_by_position(reading)
        grid = len(reading.groups) * stored, triton.cdiv(lines, tiles.lines), reading.splits
        _paged_attention[grid](
            q,
            *layer.kv,
            *((None, None) if layer.scales is None else layer.scales),
            reading.groups,
            reading.pages,
            reading.visible,
            *((rule.position, rule.cell_position) if placed else (None, None)),
            rule.distance_bias,
            mixtures,
            masses,
            q.stride(0),
            reading.pages.stride(0),
            *((0, 0) if reading.visible is None else reading.visible.stride()[:2]),
            rule.window,
            0 if rule.distance_bias is None else len(rule.distance_bias),
            rows,
            reading.splits,
            part,
            rule.scale,
            SOFT_CAP=rule.soft_cap,
            HEADS=heads,
            STORED=stored,
            SIZE=size,
            PADDED=padded,
            LINES=tiles.lines,
            CELLS=tiles.cells,
            PAGE=PAGE,
            num_warps=tiles.warps,
            num_stages=tiles.stages,
        )
        part += reading.splits
    if parts > 1:
        at_once = max(1, 1024 // padded)
        _join_parts[(triton.cdiv(rows * heads, at_once),)](
            mixtures, masses, out, rows * heads, parts, size, padded, at_once
        )
    return out
