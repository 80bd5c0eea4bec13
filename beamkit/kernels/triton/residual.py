"""One program a row, which it holds in registers."""

from collections.abc import Sequence

import triton
import triton.language as tl
from torch import Tensor

from beamkit.kernels.fp8 import Scaled
from beamkit.kernels.residual import Norm, sum_type
from beamkit.kernels.triton.fp8 import scaled


@triton.jit
def _add_and_normalise(
    x: tl.tensor,
    first: tl.tensor,
    second: tl.tensor,
    weight: tl.tensor,
    bias: tl.tensor,
    total: tl.tensor,
    normed: tl.tensor,
    rounded: tl.tensor,
    scales: tl.tensor,
    epsilon: float,
    WIDTH: tl.constexpr,
    PADDED: tl.constexpr,
    CENTRED: tl.constexpr,
) -> None:
    """Any pointer but `x` and `weight` may be None."""
    row, feature = tl.program_id(0).to(tl.int64), tl.arange(0, PADDED)
    at, real = row * WIDTH + feature, feature < WIDTH
    value = tl.load(x + at, mask=real, other=0.0).to(tl.float32)
    if first is not None:
        added = tl.load(first + at, mask=real, other=0.0).to(tl.float32)
        if second is not None:
            added += tl.load(second + at, mask=real, other=0.0).to(tl.float32)
        value += added
    if total is not None:
        stored = value.to(total.dtype.element_ty)
        tl.store(total + at, stored, mask=real)
        value = stored.to(tl.float32)
    if CENTRED:
        value = tl.where(real, value - tl.sum(value) / WIDTH, 0.0)
    value *= tl.rsqrt(tl.sum(value * value) / WIDTH + epsilon)
    value *= tl.load(weight + feature, mask=real, other=0.0).to(tl.float32)
    if bias is not None:
        value += tl.load(bias + feature, mask=real, other=0.0).to(tl.float32)
    if normed is not None:
        tl.store(normed + at, value.to(normed.dtype.element_ty), mask=real)
    if rounded is not None:
        values, scale = scaled(value, 0)
        tl.store(rounded + at, values, mask=real)
        tl.store(scales + row + tl.arange(0, 1), scale)


def launch(
    x: Tensor, added: Sequence[Tensor], norm: Norm, replaces: bool, fp8: bool
) -> tuple[Tensor, Tensor | Scaled]:
    (rows, width), padded = x.shape, triton.next_power_of_2(x.shape[1])
    total = x.new_empty(x.shape, dtype=sum_type(x, added)) if added and not replaces else None
    normed = x.new_empty(x.shape, dtype=norm.weight.dtype) if replaces or not fp8 else None
    rounded = Scaled.empty(x, rows, width) if fp8 else None
    _add_and_normalise[(rows,)](
        x.contiguous(),
        *(one.contiguous() for one in added),
        *[None] * (2 - len(added)),
        norm.weight,
        norm.bias,
        total,
        normed,
        *(rounded or (None, None)),
        norm.epsilon,
        WIDTH=width,
        PADDED=padded,
        CENTRED=norm.centred,
        num_warps=min(16, max(1, padded // 512)),
    )
    stream, read = normed if replaces else total, rounded or normed
    assert read is not None
    return x if stream is None else stream, read
