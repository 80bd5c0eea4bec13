"""Attention for groups of rows that read the same run of cells, all groups in one call.

A group is a request's beams, a stretch of a prompt, or rows behind one shared prefix. Its rows, and
the query heads that share a KV head, are one query, so each stored key is read once for them all.
"""

from collections.abc import Hashable, Iterator
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import embedding

from beamkit.kernels.gate import Kernel, float_types

NO_WINDOW = 2**30
# The reference takes a long run of cells in blocks, so that it holds no more scores than this.
_MOST_SCORES = 2**25


class RowGroups(NamedTuple):
    """G groups of up to B rows. All layers of a pass share it."""

    rows: Tensor  # [G, B], padded with -1. No row is in two groups
    spans: Tensor  # [G, 3]: the slot, the first cell, and the number of cells
    longest: int  # no group has more cells
    by_slot: bool  # group g reads slot g from its first cell, so nothing need be gathered
    memo: dict[Hashable, Tensor]  # where the reference keeps what the next layer needs again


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
    """The same, by what a CPU's scaled_dot_product_attention calls, and drops the second of."""
    fused = torch.ops.aten._scaled_dot_product_flash_attention_for_cpu
    mixed, log_mass = fused(query, keys, values, attn_mask=bias, scale=1.0)
    return mixed, log_mass[..., None]


def _beam_attention(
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

    Only this reference takes a `soft_cap`, within which tanh bounds the scores.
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


def _examples(device: torch.device) -> Iterator[tuple[Any, ...]]:
    """A step, a step with a window and a bias, a source, prompts, and a prefix after them."""
    generator = torch.Generator().manual_seed(0)
    beams = torch.tensor([[0, 1, -1, 2, 3, 4], [-1] * 6, [6, 5, -1, -1, -1, -1]])
    slots = torch.tensor([[0, 0, 90], [1, 0, 0], [2, 0, 5]])
    runs = torch.full((2, 40), -1)
    runs[0, :33], runs[1, :2] = torch.arange(33), torch.tensor([35, 33])
    spans = torch.tensor([[2, 10, 80], [0, 3, 9]])
    visible = torch.randint(256, (36, 16), generator=generator, dtype=torch.uint8)
    visible[:, 0] |= 16
    placed = torch.arange(36) * 2 + 12, torch.arange(100, dtype=torch.int32).repeat(3, 1)
    table, types = torch.randn(9, 2, generator=generator), float_types(device)
    # Each is compiled at a user's first run, so only the commonest come in every type.
    for dtypes, heads, size, rows, cells, mask, joins in (
        (types, 6, 64, beams, slots, CellMask(visible), False),
        (types[:1], 2, 12, beams, slots, CellMask(visible, *placed, 22, table), False),
        (types[1:2], 2, 256, beams, slots, CellMask(), False),
        (types[-1:], 4, 128, runs, spans, CellMask(None, *placed), False),
        (types, 2, 32, runs, spans, CellMask(None, *placed, 30), True),
    ):
        for dtype in dtypes:
            q, out = torch.randn(2, 36, heads, size, generator=generator).to(device, dtype)
            kv = torch.randn(2, 3, 2, 100, size, generator=generator).to(device, dtype)
            log_mass = torch.randn(36, heads, generator=generator)
            log_mass[:3] = -torch.inf
            groups = RowGroups(rows.to(device), cells.to(device), 90, rows is beams, {})
            moved: list[Any] = [one.to(device) if torch.is_tensor(one) else one for one in mask]
            under_way = log_mass.to(device) if joins else None
            yield q * size**-0.5, kv, groups, CellMask(*moved), out, under_way


beam_attention = Kernel(_beam_attention, _examples, multiplies=True)
