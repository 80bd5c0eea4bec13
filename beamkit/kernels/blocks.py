"""Copying paged KV blocks from parent beams to their children."""

from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor

from beamkit.kernels.gate import Kernel


def _copy_blocks(caches: Sequence[Tensor], source: Tensor, target: Tensor, spans: Tensor) -> None:
    """In each cache [blocks, ...], copy blocks `source` [N] to `target` [N], all as of before.

    `spans` [R, K] lists the entries of each group of beams, padded with -1. Only within a group
    may one entry's target be another's source.
    """
    if source.device.type == "cpu":  # on a device, dropping the no-ops would cost a sync
        moved = source != target
        source, target = source[moved], target[moved]
    source, target = source.to(caches[0].device), target.to(caches[0].device)
    for cache in caches:
        cache.index_copy_(0, target, cache.index_select(0, source))


def _examples(device: torch.device) -> Iterator[tuple[Any, ...]]:
    generator = torch.Generator().manual_seed(0)
    source, target = torch.tensor([[2, 1, 1, 7, 7], [1, 2, 3, 7, 5]], device=device)
    spans = torch.tensor([[0, 1, 2], [3, 4, -1]], device=device)
    apart = [torch.randn(9, 2, 16, 40, generator=generator).to(device).half() for _ in range(2)]
    yield apart, source, target, spans
    # All layers in one allocation, block by block, with two axes swapped in memory.
    woven = torch.randn(9, 3, 4, 6, generator=generator).to(device)
    yield list(woven.mT.unbind(1)), source, target, spans


copy_blocks = Kernel(_copy_blocks, _examples)
