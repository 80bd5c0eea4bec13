"""torch's product of FP8 matrices, and the rounding that the kernels which write FP8 share."""

import torch
import triton
import triton.language as tl
from torch import Tensor
from torch.nn.functional import ScalingType, scaled_mm

from beamkit.kernels import fp8

LARGEST, _LEAST_PEAK = tl.constexpr(fp8.LARGEST), tl.constexpr(fp8.LEAST_PEAK)


@triton.jit
def scaled(x: tl.tensor, AXIS: tl.constexpr) -> tuple[tl.tensor, tl.tensor]:
    """The values in FP8, and their scale along `AXIS`."""
    scale = tl.maximum(tl.max(tl.abs(x), AXIS, keep_dims=True), _LEAST_PEAK) / LARGEST
    return (x * (1 / scale)).to(tl.float8e4nv), scale


def launch(x: fp8.Scaled, weight: fp8.Scaled, bias: Tensor | None, dtype: torch.dtype) -> Tensor:
    return scaled_mm(
        x.values,
        weight.values.T,
        x.scale,
        ScalingType.RowWise,
        weight.scale.view(1, -1),
        ScalingType.RowWise,
        bias=bias,
        output_dtype=dtype,
        use_fast_accum=True,
    )
