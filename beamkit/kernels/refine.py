"""Computing each row's best logits again exactly, after a rough pass over the vocabulary."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

from beamkit.kernels.gate import Kernel

_FEWEST_GROUPS = 4096


def groups_for(count: int, vocab: int) -> int:
    """So many that few of the best `count` tokens share one."""
    return -(-min(max(_FEWEST_GROUPS, 8 * count), vocab) // 64) * 64


def _refine_best(logits: Tensor, x: Tensor, weight: Tensor, bias: Tensor, count: int) -> None:
    """Replace at least the `count` best of each row of `logits` [N, V] by `x @ weight.T + bias`.

    Token t is in group t % G. All that reach the peak of the `count`-th best group are taken,
    which needs no sorting, and comes to some 6% more than `count`.
    """
    groups = groups_for(count, vocab := logits.shape[1])
    peaks = pad(logits, (0, -vocab % groups), value=-torch.inf).unflatten(1, (-1, groups)).amax(1)
    bounds = peaks.topk(min(count, vocab)).values[:, -1]
    for row, state, bound in zip(logits, x, bounds, strict=True):
        (tokens,) = (row >= bound).nonzero(as_tuple=True)
        row[tokens] = weight[tokens].float() @ state + bias[tokens]


def examples(
    device: torch.device, stored: torch.dtype = torch.float32
) -> Iterator[tuple[Any, ...]]:
    generator = torch.Generator().manual_seed(0)
    for vocab, width, count in ((9001, 16, 300), (70, 77, 3), (70, 128, 99)):
        shapes = (3, vocab), (3, width), (vocab, width), (vocab,)
        logits, x, weight, bias = (torch.randn(shape, generator=generator) for shape in shapes)
        logits[1].round_()  # ties
        yield logits, x, weight.to(stored), bias, count


refine_best = Kernel(_refine_best, examples, ("cpu",))
