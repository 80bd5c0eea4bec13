"""One program for each stretch of a row's history."""

import triton
import triton.language as tl
from torch import Tensor

from beamkit.kernels.top_tokens import NO_EDIT

_STRETCH = 256


@triton.jit(do_not_specialize=["length"])
def _block_ngrams(
    history: tl.tensor,
    sizes: tl.tensor,
    banned: tl.tensor,
    length: int,
    NONE: tl.constexpr,
    STRETCH: tl.constexpr,
) -> None:
    index = tl.program_id(0).to(tl.int64)
    history += index * length
    size = tl.load(sizes + index).to(tl.int32)
    at = tl.program_id(1) * STRETCH + tl.arange(0, STRETCH)
    token = tl.load(history + at, mask=at < length, other=-1)
    repeats = (token >= 0) & (at >= tl.where(size > 0, size - 1, length))
    for back in range(1, tl.minimum(size, length + 1)):
        before = tl.load(history + at - back, mask=repeats, other=-1)
        repeats = repeats & (before == tl.load(history + length - back))
    tl.store(banned + index * length + at, tl.where(repeats, token, NONE), mask=at < length)


def launch(history: Tensor, size: Tensor, largest: int) -> Tensor:
    count, length = history.shape
    banned = history.new_empty(history.shape)
    _block_ngrams[(count, triton.cdiv(length, _STRETCH))](
        history.contiguous(), size, banned, length, NO_EDIT, _STRETCH
    )
    return banned
