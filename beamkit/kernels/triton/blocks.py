"""One launch for all layers. A program reads a stretch of a whole group's blocks, then writes."""

from collections.abc import Sequence
from functools import lru_cache

import torch
import triton
import triton.language as tl
from torch import Tensor

_TILE = 4096  # 32-bit words


@triton.jit
def _copy_blocks(
    layouts: tl.tensor,
    source: tl.tensor,
    target: tl.tensor,
    spans: tl.tensor,
    width: int,
    BEAMS: tl.constexpr,
    WORDS: tl.constexpr,
) -> None:
    layout = layouts + tl.program_id(2) * 3
    cache = tl.load(layout).to(tl.pointer_type(tl.int32))
    stride, words = tl.load(layout + 1), tl.load(layout + 2)
    beam = tl.arange(0, BEAMS)
    entry = tl.load(spans + tl.program_id(1) * width + beam, mask=beam < width, other=-1)
    old = tl.load(source + entry, mask=entry >= 0, other=0)
    new = tl.load(target + entry, mask=entry >= 0, other=0)
    word = (tl.program_id(0) * WORDS + tl.arange(0, WORDS))[None, :]
    moved = (old != new)[:, None] & (word < words)
    held = tl.load(cache + old[:, None] * stride + word, mask=moved, other=0)
    tl.debug_barrier()  # two beams may swap blocks
    tl.store(cache + new[:, None] * stride + word, held, mask=moved)


def _layout(cache: Tensor) -> tuple[int, int, int]:
    """The address, and in words the distance between blocks and the size of one."""
    axes = zip(cache.shape[1:], cache.stride()[1:], strict=True)
    extent = 1 + sum((size - 1) * stride for size, stride in axes)
    stride, size = (count * cache.element_size() for count in (cache.stride(0), extent))
    if extent * len(cache) != cache.numel() or (cache.data_ptr() | stride | size) % 4:
        raise ValueError("a block of this cache is not one run of whole words")
    return cache.data_ptr(), stride // 4, size // 4


@lru_cache(16)
def _table(layouts: tuple[tuple[int, int, int], ...], device: torch.device) -> Tensor:
    return torch.tensor(layouts, device=device)


def launch(caches: Sequence[Tensor], source: Tensor, target: Tensor, spans: Tensor) -> None:
    device, layouts = caches[0].device, tuple(map(_layout, caches))
    groups, width = spans.shape
    beams = triton.next_power_of_2(width)
    words = max(1, _TILE // beams)
    grid = triton.cdiv(max(layout[2] for layout in layouts), words), groups, len(caches)
    entries = (part.to(device).contiguous() for part in (source, target, spans))
    _copy_blocks[grid](_table(layouts, device), *entries, width, beams, words)
