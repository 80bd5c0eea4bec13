"""One program for each request, which walks its cells a stretch at a time."""

import triton
import triton.language as tl
from torch import Tensor

from beamkit.kernels.ancestry import BeamCells, StepRows
from beamkit.kernels.storing import PAGE

_TILE = 1024  # beams times cells


@triton.jit(do_not_specialize=["record_rows", "capacity", "pages_row", "width"])
def _follow_parents(
    requests: tl.tensor,
    records: tl.tensor,
    visible: tl.tensor,
    ends: tl.tensor,
    pages: tl.tensor,
    cell_positions: tl.tensor,
    tokens: tl.tensor,
    positions: tl.tensor,
    places: tl.tensor,
    groups: tl.tensor,
    record_rows: int,
    capacity: int,
    pages_row: int,
    width: int,
    BEAMS: tl.constexpr,
    CELLS: tl.constexpr,
    PAGE: tl.constexpr,
) -> None:
    request, beam = tl.program_id(0), tl.arange(0, BEAMS)
    slot, step = tl.load(requests + request * 4).to(tl.int64), tl.load(requests + request * 4 + 1)
    prompt, position = tl.load(requests + request * 4 + 2), tl.load(requests + request * 4 + 3)
    record, is_beam = records + slot * record_rows * width + beam, beam < width
    alive = tl.load(record + 3 * width, mask=is_beam, other=-float("inf")) > -float("inf")
    parent = tl.load(record, mask=alive, other=0.0).to(tl.int32)
    token = tl.load(record + width, mask=alive, other=0.0).to(tl.int64)
    rank, count = tl.cumsum(alive.to(tl.int32), 0), tl.sum(alive.to(tl.int32))
    end = tl.where(step > 0, tl.load(ends + slot), 0)

    own = visible + slot * width * capacity
    cell, passed = tl.full([BEAMS], -1, tl.int32), tl.full([], 0, tl.int32)
    for start in range(0, end + count, CELLS):
        at = start + tl.arange(0, CELLS)[None, :]
        seen = tl.load(own + parent[:, None] * capacity + at, alive[:, None] & (at < end), other=0)
        is_free = tl.max(seen.to(tl.int32), 0, keep_dims=True) == 0
        number = passed + tl.cumsum(is_free.to(tl.int32), 1)
        taken = alive[:, None] & is_free & (number == rank[:, None])
        cell = tl.maximum(cell, tl.max(tl.where(taken, at, -1), 1))
        passed += tl.sum(is_free.to(tl.int32))
        tl.debug_barrier()  # a beam's row may be its sibling's parent's
        written = is_beam[:, None] & ((at < end) | (is_free & (number <= count)))
        tl.store(own + beam[:, None] * capacity + at, seen | taken.to(tl.uint8), mask=written)
    end = tl.maximum(end, tl.max(cell) + 1)
    tl.debug_barrier()
    tl.store(ends + slot, end)

    page = tl.load(pages + slot * pages_row + (prompt + cell) // PAGE, mask=alive, other=0)
    place = tl.where(alive, page.to(tl.int64) * PAGE + (prompt + cell) % PAGE, 0)
    tl.store(cell_positions + place, position, mask=alive)
    row = request * width + beam
    tl.store(tokens + row, token, mask=is_beam)
    tl.store(positions + row, position.to(tl.int64), mask=is_beam)
    tl.store(places + row, place, mask=is_beam)
    group = groups + request * 5
    tl.store(group, request * width)
    tl.store(group + 1, width)
    tl.store(group + 2, slot.to(tl.int32))
    tl.store(group + 3, prompt + end)
    tl.store(group + 4, prompt)


def launch(requests: Tensor, records: Tensor, cells: BeamCells) -> StepRows:
    _, width, capacity = cells.visible.shape
    assert records.is_contiguous() and records.shape[2] == width
    rows, beams = StepRows.empty(requests, width), max(4, triton.next_power_of_2(width))
    _follow_parents[(len(requests),)](
        requests,
        records,
        *cells,
        *rows,
        records.shape[1],
        capacity,
        cells.pages.stride(0),
        width,
        BEAMS=beams,
        CELLS=max(16, _TILE // beams),
        PAGE=PAGE,
    )
    return rows
