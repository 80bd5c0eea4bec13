"""One program for each stretch of a row's history."""

import triton
import triton.language as tl
from torch import Tensor

_STRETCH = 256


@triton.jit(do_not_specialize=["length"])
def _block_ngrams(
    logprobs: tl.tensor,
    rows: tl.tensor,
    history: tl.tensor,
    sizes: tl.tensor,
    length: int,
    VOCAB: tl.constexpr,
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
    tl.store(logprobs + tl.load(rows + index) * VOCAB + token, -float("inf"), mask=repeats)


def launch(logprobs: Tensor, rows: Tensor, history: Tensor, size: Tensor, largest: int) -> None:
    count, length = history.shape
    _block_ngrams[(count, triton.cdiv(length, _STRETCH))](
        logprobs, rows, history.contiguous(), size, length, logprobs.shape[1], _STRETCH
    )
