"""The best logits, again."""

import functools

import torch
from torch import Tensor

from beamkit.kernels.cpu.compiled import Array, Compiled
from beamkit.kernels.refine import groups_for

ROWS = 8  # of an item


@functools.cache
def _compiled(stored: torch.dtype) -> Compiled:
    return Compiled("refine.rows", Array(2), Array(2), Array(2, stored), Array(1), int, Array(2))


def launch(logits: Tensor, x: Tensor, weight: Tensor, bias: Tensor, count: int) -> None:
    vocab, items = logits.shape[1], -(-logits.shape[0] // ROWS)
    peaks = logits.new_empty(items, groups_for(count, vocab))
    _compiled(weight.dtype)(items, logits, x, weight, bias, min(count, vocab), peaks)
