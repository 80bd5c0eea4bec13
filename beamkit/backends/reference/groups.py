"""Attention for groups of rows that read the same run of cells, all groups in one call.

A group is a request's beams, a stretch of a prompt, or rows behind one shared prefix. Its rows, and
the query heads that share a KV head, are one query, so each stored key is read once for them all.
"""

from collections.abc import Hashable
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import embedding

from beamkit.kernels.paged import NO_WINDOW

# A long run of cells is taken in blocks, so that no more scores than this are held.
_MOST_SCORES = 2**25


class RowGroups(NamedTuple):
    """G groups of up to B rows. All layers of a pass share it."""

    rows: Tensor  # [G, B], padded with -1. No row is in two groups
    spans: Tensor  # [G, 3]: the slot, the first cell, and the number of cells
    longest: int  # no group has more cells
    by_slot: bool  # group g reads slot g from its first cell, so nothing need be gathered
    memo: dict[Hashable, Tensor]  # what the next layer needs again


class CellMask(NamedTuple):
    """Which of its group's cells a row sees.

    With positions, it sees only those that are 0 to `window` - 1 tokens behind it.
    """

    visible: Tensor | None = None  # [N, L / 8]: a bit for each cell
    position: Tensor | None = None  # [N]
    cell_position: Tensor | None = None  # [S, L]
    window: int = NO_WINDOW
    distance_bias: Tensor | None = None  # [distances, H]; the last row serves all greater ones


def _hidden(like: Tensor) -> float:
    """The bias of a cell that is not seen. With -inf, a row that pads a group would be NaN, and
    some CPUs' bfloat16 products let a NaN spill into the row before it."""
    return torch.finfo(like.dtype).min / 2


def _cells(groups: RowGroups, block: range) -> Tensor:
    """[G, T]. A short group repeats its last cell: another's might hold a NaN."""
    if ("cells", block) not in groups.memo:
        _, first, count = groups.spans[:, :, None].unbind(1)
        at = torch.arange(block.start, block.stop, device=first.device)
        groups.memo["cells", block] = first + torch.minimum(at, count - 1).clamp(min=0)
    return groups.memo["cells", block]


def _bias(groups: RowGroups, mask: CellMask, block: range, like: Tensor, sharers: int) -> Tensor:
    """[G, 1 or KV heads, B * sharers or 1, T], to add to the scores."""
    key = "bias", block, mask.window, id(mask.distance_bias)
    if key in groups.memo:
        return groups.memo[key]
    rows, cell = groups.rows.clamp(min=0), _cells(groups, block)
    slot, _, count = groups.spans[:, :, None].unbind(1)
    seen = (torch.arange(block.start, block.stop, device=like.device) < count)[:, None]
    if mask.visible is not None:
        byte = mask.visible[rows[:, :, None], cell[:, None] >> 3]
        seen = seen & (byte >> (cell[:, None] & 7) & 1).bool()
    added = like.new_zeros(())
    if mask.position is not None and mask.cell_position is not None:
        distance = mask.position[rows][:, :, None] - mask.cell_position[slot, cell][:, None]
        seen = seen & (distance >= 0) & (distance < mask.window)
        if (table := mask.distance_bias) is not None:
            by_head = table[distance.clamp(0, len(table) - 1)].to(like.dtype)
            added = by_head.unflatten(3, (like.shape[2], -1)).permute(0, 3, 1, 4, 2)
    bias = torch.where(seen[:, None, :, None], added, _hidden(like))
    by_row = bias.shape[2] == rows.shape[1]
    groups.memo[key] = bias.expand(-1, -1, -1, sharers if by_row else 1, -1).flatten(2, 3)
    return groups.memo[key]


def _places(groups: RowGroups, count: int) -> Tensor:
    """[N]: each row's index among the G * B, or -1."""
    if "places" not in groups.memo:
        rows = groups.rows.flatten()
        places = rows.new_full((count + 1,), -1)  # the last takes the padding
        places[rows] = torch.arange(len(rows), device=rows.device)
        groups.memo["places"] = places[:-1]
    return groups.memo["places"]


def _mixture(
    query: Tensor, keys: Tensor, values: Tensor, bias: Tensor, soft_cap: float | None = None
) -> tuple[Tensor, Tensor]:
    """[G, KV heads, Q, D], and the log-sum-exp of the scores [G, KV heads, Q, 1] in float32."""
    scores = query @ keys.mT
    if soft_cap is not None:
        scores = scores.div_(soft_cap).tanh_().mul_(soft_cap)
    scores = scores.add_(bias)
    weights = scores.softmax(-1)
    return weights @ values, scores.amax(-1, True).float() - weights.amax(-1, True).float().log()


def _cpu_mixture(
    query: Tensor, keys: Tensor, values: Tensor, bias: Tensor
) -> tuple[Tensor, Tensor]:
    """The same, fused. A CPU's scaled_dot_product_attention calls this, but drops the sum."""
    fused = torch.ops.aten._scaled_dot_product_flash_attention_for_cpu
    mixed, log_mass = fused(query, keys, values, attn_mask=bias, scale=1.0)
    return mixed, log_mass[..., None]


def beam_attention(
    q: Tensor,
    kv: Tensor,
    groups: RowGroups,
    mask: CellMask,
    out: Tensor,
    log_mass: Tensor | None,
    soft_cap: float | None = None,
) -> None:
    """Write the attention of q [N, H, D], which is scaled, over kv [2, S, KV heads, L, D].

    Given `log_mass` [N, H], the cells join a softmax that is under way: it is the log-sum-exp of
    the scores so far, and `out` [N, H, D] their mixture. They start as -inf and 0. A row that is in
    no group keeps what it has. So does one that sees no cell, which only `log_mass` allows.

    tanh bounds the scores within a `soft_cap`.
    """
    count, members = groups.rows.shape
    step = max(64, _MOST_SCORES // (count * members * q.shape[1]))
    if log_mass is None and groups.longest > step:
        log_mass = q.new_full(q.shape[:2], -torch.inf, dtype=torch.float32)
    query = q.index_select(0, groups.rows.flatten().clamp(min=0))
    query = query.view(count, members, kv.shape[2], -1, q.shape[2]).transpose(1, 2).flatten(2, 3)
    places = _places(groups, len(q))
    grouped = (places >= 0)[:, None, None]

    def by_row(values: Tensor) -> Tensor:
        values = values.unflatten(2, (members, -1)).transpose(1, 2)
        return values.reshape(count * members, q.shape[1], -1).index_select(0, places.clamp(min=0))

    for start in range(0, groups.longest, step):
        block = range(start, min(start + step, groups.longest))
        if groups.by_slot:
            keys, values = kv[:, :count, :, block.start : block.stop]
        else:
            heads = groups.spans[:, :1] * kv.shape[2] + torch.arange(kv.shape[2], device=q.device)
            at = heads[:, :, None] * kv.shape[3] + _cells(groups, block)[:, None]
            keys, values = (embedding(at, part.flatten(0, 2)) for part in kv)
        bias = _bias(groups, mask, block, kv, q.shape[1] // kv.shape[2])
        if q.is_cpu and soft_cap is None:
            mixed, mass = _cpu_mixture(query, keys, values, bias)
        else:
            mixed, mass = _mixture(query, keys, values, bias, soft_cap)
        mixed = by_row(mixed)
        if log_mass is None:
            torch.where(grouped, mixed, out, out=out)
            return
        mass = by_row(mass)
        unchanged = ~grouped | (mass < _hidden(kv) / 2)
        total = torch.logaddexp(log_mass[:, :, None], mass.masked_fill(unchanged, -torch.inf))
        joined = torch.lerp(out, mixed, (mass - total).exp().to(out.dtype))
        torch.where(unchanged, out, joined, out=out)
        log_mass.copy_(total[:, :, 0])
