"""One program for a stretch of a row. In FP8 it is the whole row, which has one scale."""

import triton
import triton.language as tl
from torch import Tensor

from beamkit.kernels.fp8 import Scaled
from beamkit.kernels.triton.fp8 import scaled

_STRETCH = 2048


@triton.jit
def _activate(
    x: tl.tensor,
    out: tl.tensor,
    scales: tl.tensor,
    x_row: int,
    WIDTH: tl.constexpr,
    STRETCH: tl.constexpr,
    FUNCTION: tl.constexpr,
    GATED: tl.constexpr,
) -> None:
    stretches = (WIDTH + STRETCH - 1) // STRETCH
    row = (tl.program_id(0) // stretches).to(tl.int64)
    feature = tl.program_id(0) % stretches * STRETCH + tl.arange(0, STRETCH)
    real = feature < WIDTH
    value = tl.load(x + row * x_row + feature, mask=real, other=0.0).to(tl.float32)
    if FUNCTION == "relu":
        value = tl.where(value < 0, 0.0, value)  # which keeps a NaN
    elif FUNCTION == "silu":
        value = value / (1 + tl.exp(-value))
    elif FUNCTION == "gelu":
        value *= 0.5 + 0.5 * tl.erf(value * 0.7071067811865476)
    elif FUNCTION == "gelu_new":  # (1 + tanh(u)) / 2 is the sigmoid of 2u
        value = value / (
            1 + tl.exp(value * (-1.5957691216057308 - 0.0713548162726 * value * value))
        )
    if GATED:
        value *= tl.load(x + row * x_row + WIDTH + feature, mask=real, other=0.0).to(tl.float32)
    if scales is not None:
        values, scale = scaled(value, 0)
        tl.store(out + row * WIDTH + feature, values, mask=real)
        tl.store(scales + row + tl.arange(0, 1), scale)
    else:
        tl.store(out + row * WIDTH + feature, value.to(out.dtype.element_ty), mask=real)


def launch(x: Tensor, function: str, gated: bool, fp8: bool) -> Tensor | Scaled:
    x = x if x.stride(1) == 1 else x.contiguous()
    rows, width = len(x), x.shape[1] // (1 + gated)
    stretch = triton.next_power_of_2(width if fp8 else min(width, _STRETCH))
    out = Scaled.empty(x, rows, width) if fp8 else x.new_empty(rows, width)
    _activate[(rows * triton.cdiv(width, stretch),)](
        x,
        *(out if isinstance(out, Scaled) else (out, None)),
        x.stride(0),
        WIDTH=width,
        STRETCH=stretch,
        FUNCTION=function,
        GATED=gated,
        num_warps=min(16, max(1, stretch // 512)),
    )
    return out
