"""Attention over pages, for groups of rows that read the same cells.

A group is a request's beams, a stretch of a prompt, or rows behind one shared prefix. Its rows, and
the query heads that share a KV head, are one query, so each stored key is read once for them all.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from beamkit.kernels.fp8 import Scaled
from beamkit.kernels.gate import Kernel, float_types
from beamkit.kernels.storing import PAGE, PagedLayer

NO_WINDOW = 2**30


class Reading(NamedTuple):
    """G groups, which have every row of a pass once."""

    # [G, 5]: the first row, the number of rows, the row of `pages`, the number of cells, and how
    # many of those all its rows see.
    groups: Tensor
    pages: Tensor  # [any, W]: the pages of each run of cells, in order
    members: int  # no group has more rows
    splits: int = 1  # programs that share a group's cells
    # [row of `pages`, members, cells]: which of the other cells each row sees. Without it, all.
    visible: Tensor | None = None
    is_causal: bool = False  # some of the cells come after some of the rows


class Scores(NamedTuple):
    """How a query and a key become a score. A row sees cells 0 to `window` - 1 tokens behind it."""

    scale: float
    position: Tensor  # [N]
    cell_position: Tensor  # by place
    window: int = NO_WINDOW
    distance_bias: Tensor | None = None  # [distances, H]; the last row serves all greater ones
    soft_cap: float | None = None

    def go_by_position(self, reading: Reading) -> bool:
        return reading.is_causal or self.window != NO_WINDOW or self.distance_bias is not None


def _of_group(
    q: Tensor, layer: PagedLayer, reading: Reading, rule: Scores, group: list[int]
) -> tuple[Tensor, Tensor]:
    """The mixture [rows, H, D], and the log-sum-exp of its scores [rows, H, 1]."""
    first, count, run, cells, common = group
    rows, cell = slice(first, first + count), torch.arange(cells, device=q.device)
    page = reading.pages[run, cell // PAGE].long()
    kv = layer.kv[:, page, :, cell % PAGE].float()  # [cells, 2, KV heads, D]
    if layer.scales is not None:
        kv = kv * layer.scales[:, page, :, cell % PAGE, None]
    keys, values = kv.repeat_interleave(q.shape[1] // kv.shape[2], 2).unbind(1)
    scores = torch.einsum("nhd,chd->nhc", q[rows].float(), keys) * rule.scale
    if rule.soft_cap is not None:
        scores = (scores / rule.soft_cap).tanh() * rule.soft_cap
    seen = torch.ones(count, cells, dtype=torch.bool, device=q.device)
    if reading.visible is not None:
        seen[:, common:] = reading.visible[run, :count, : cells - common] != 0
    if rule.go_by_position(reading):
        distance = rule.position[rows, None] - rule.cell_position[page * PAGE + cell % PAGE]
        seen &= (distance >= 0) & (distance < rule.window)
        if (table := rule.distance_bias) is not None:
            scores = scores + table[distance.clamp(0, len(table) - 1)].mT
    scores = scores.masked_fill(~seen[:, None], -torch.inf)
    mass = scores.logsumexp(2, True)
    weights = (scores - mass.nan_to_num(torch.nan, neginf=0)).exp()
    return torch.einsum("nhc,chd->nhd", weights, values), mass


def _paged_attention(
    q: Tensor, layer: PagedLayer, readings: Sequence[Reading], rule: Scores
) -> Tensor:
    """[N, H, D]: one softmax over all that each row of q sees. A row that sees nothing gets 0."""
    mixtures = q.new_empty(len(readings), *q.shape, dtype=torch.float32)
    masses = mixtures.new_empty(*mixtures.shape[:3], 1)
    for reading, mixture, mass in zip(readings, mixtures, masses, strict=True):
        for group in reading.groups.tolist():
            rows = slice(group[0], group[0] + group[1])
            mixture[rows], mass[rows] = _of_group(q, layer, reading, rule, group)
    total = masses.logsumexp(0).nan_to_num(torch.nan, neginf=0)
    return (mixtures * (masses - total).exp()).sum(0).to(q.dtype)


def _examples(device: torch.device, fp8: bool = False) -> Iterator[tuple[Any, ...]]:
    """A step; a step behind a prefix, split; and prompts with a window, a bias and a cap."""
    generator, half = torch.Generator().manual_seed(0), float_types(device)[-1]

    def indices(rows: list[list[int]]) -> Tensor:
        return torch.tensor(rows, dtype=torch.int32).to(device)

    pages = indices([[4, 0, 2, 5], [1, 3, 0, 0], [5, 1, 2, 3]])
    visible = (torch.rand(3, 3, 90, generator=generator) < 0.6).to(device, torch.uint8)
    beams = Reading(indices([[0, 3, 2, 110, 35], [3, 3, 1, 7, 0], [6, 3, 0, 0, 0]]), pages, 3)
    beams = beams._replace(visible=visible)
    prefix = Reading(indices([[0, 6, 0, 100, 100], [6, 3, 0, 0, 0]]), pages, 64, 3)
    prompts = Reading(indices([[0, 7, 0, 80, 0], [7, 2, 1, 40, 0]]), pages, 64, is_causal=True)
    places = torch.arange(9).to(device) * 5 + 20, torch.arange(6 * PAGE).int().to(device) % 64
    table = torch.randn(9, 2, generator=generator).to(device)
    for dtype, heads, size, readings, rest in (
        (half, 2, 256, [beams], ()),
        (half, 6, 64, [prefix, beams._replace(splits=2)], ()),
        (half if fp8 else torch.float32, 2, 12, [prompts], (22, table, 2.0)),
    ):
        q = torch.randn(9, heads, size, generator=generator).to(device, dtype)
        kv = torch.randn(2, 6, 2, PAGE, size, generator=generator)
        layer = PagedLayer(kv.to(device, dtype), None)
        if fp8:
            values, scale = Scaled.of(kv)
            layer = PagedLayer(values.to(device), scale[..., 0].to(device))
        yield q, layer, readings, Scores(size**-0.5, *places, *rest)


paged_attention = Kernel(
    _paged_attention, _examples, multiplies=True, fp8_examples=lambda on: _examples(on, True)
)
