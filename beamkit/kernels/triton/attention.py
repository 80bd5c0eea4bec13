"""One program for each request, KV head and tile of query rows, with a running softmax."""

import torch
import triton
import triton.language as tl
from torch import Tensor

_ROWS = 16  # the least that tl.dot takes


@triton.jit(do_not_specialize=["bias_slot", "bias_head", "bias_beam"])
def _beam_attention(
    q: tl.tensor,
    keys: tl.tensor,
    values: tl.tensor,
    bias: tl.tensor,
    used: tl.tensor,
    out: tl.tensor,
    kv_slot: int,
    kv_head: int,
    bias_slot: int,
    bias_head: int,
    bias_beam: int,
    rows: int,
    rows_per_beam: int,
    SIZE: tl.constexpr,
    PADDED: tl.constexpr,
    ROWS: tl.constexpr,
    CELLS: tl.constexpr,
) -> None:
    slot, head = tl.program_id(0).to(tl.int64), tl.program_id(1).to(tl.int64)
    row, feature = tl.program_id(2) * ROWS + tl.arange(0, ROWS), tl.arange(0, PADDED)
    is_row, is_feature = (row < rows)[:, None], (feature < SIZE)[None, :]
    own = ((slot * tl.num_programs(1) + head) * rows + row)[:, None] * SIZE + feature[None, :]
    query = tl.load(q + own, mask=is_row & is_feature, other=0.0)
    biases = (
        bias + slot * bias_slot + head * bias_head + (row // rows_per_beam)[:, None] * bias_beam
    )
    length = tl.load(used + slot).to(tl.int32)

    peak, total = tl.full([ROWS], -float("inf"), tl.float32), tl.zeros([ROWS], tl.float32)
    mixed = tl.zeros([ROWS, PADDED], tl.float32)
    for first in range(0, length, CELLS):
        cell = first + tl.arange(0, CELLS)
        stored = slot * kv_slot + head * kv_head + cell[:, None] * SIZE + feature[None, :]
        is_stored = (cell < length)[:, None] & is_feature
        key = tl.load(keys + stored, mask=is_stored, other=0.0)
        seen = is_row & (cell < length)[None, :]
        scores = tl.dot(query, tl.trans(key), input_precision="ieee")
        scores += tl.load(biases + cell[None, :], mask=seen, other=-float("inf")).to(tl.float32)
        higher = tl.maximum(peak, tl.max(scores, 1))
        shift = tl.where(higher == -float("inf"), 0.0, higher)
        weights, fade = tl.exp(scores - shift[:, None]), tl.exp(peak - shift)
        value = tl.load(values + stored, mask=is_stored, other=0.0)
        added = tl.dot(weights.to(value.dtype), value, input_precision="ieee")
        mixed = mixed * fade[:, None] + added
        total = total * fade + tl.sum(weights, 1)
        peak = higher
    mixed = mixed / tl.where(total == 0, 1.0, total)[:, None]
    tl.store(out + own, mixed.to(query.dtype), mask=is_row & is_feature)


def launch(q: Tensor, keys: Tensor, values: Tensor, bias: Tensor, used: Tensor) -> Tensor:
    slots, heads, rows, size = q.shape
    assert keys.stride() == values.stride() and keys.stride()[2:] == (size, 1)
    q, bias = q.contiguous(), bias.contiguous().expand(-1, heads, -1, -1)
    out, padded = torch.empty_like(q), max(16, triton.next_power_of_2(size))
    _beam_attention[(slots, heads, triton.cdiv(rows, _ROWS))](
        q,
        keys,
        values,
        bias,
        used,
        out,
        *keys.stride()[:2],
        *bias.stride()[:3],
        rows,
        rows // bias.shape[2],
        SIZE=size,
        PADDED=padded,
        ROWS=_ROWS,
        # Tiles of at most 16 KB, so that any GPU's shared memory holds two stages of them.
        CELLS=min(64, max(16, 2**14 // (padded * q.element_size()))),
        num_stages=2,
    )
    return out
