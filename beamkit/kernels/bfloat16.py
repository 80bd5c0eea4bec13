"""A product of bfloat16 weights and inputs, whose sums and results are float32."""

from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

from beamkit.kernels.gate import Kernel
from beamkit.kernels.matmul import from_panels, to_panels

_PADDED = 32


def to_pair_panels(weight: Tensor, zeros: Callable[..., Tensor]) -> Tensor:
    """[out, in] to panels that have the bits of two neighbours in each float32."""
    padded = pad(weight.bfloat16(), (0, -weight.shape[1] % _PADDED)).contiguous()
    return to_panels(padded.view(torch.float32), zeros)


def _bfloat16_product(x: Tensor, panels: Tensor, bias: Tensor, out: Tensor) -> None:
    """Write `x` [N, in], rounded, times the weights, plus `bias` [out], to `out` [N, out]."""
    weight = from_panels(panels, len(bias)).view(torch.bfloat16)[:, : x.shape[1]]
    torch.addmm(bias, x.bfloat16().float(), weight.float().T, out=out)


def _examples(device: torch.device) -> Iterator[tuple[Any, ...]]:
    generator = torch.Generator().manual_seed(0)
    for rows, inputs, outputs in ((1, 5, 3), (7, 1100, 130), (49, 32, 64)):
        shapes = (rows, inputs), (outputs, inputs), (outputs,), (rows, outputs)
        x, weight, bias, out = (torch.randn(shape, generator=generator) for shape in shapes)
        yield x, to_pair_panels(weight * inputs**-0.5, weight.new_zeros), bias, out


bfloat16_product = Kernel(_bfloat16_product, _examples, ("cpu",))
