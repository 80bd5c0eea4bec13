"""Adding a layer's outputs to the residual stream and normalising it, in one pass."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from beamkit.kernels.fp8 import Scaled
from beamkit.kernels.gate import Kernel, float_types


class Norm(NamedTuple):
    weight: Tensor
    bias: Tensor | None
    epsilon: float
    centred: bool  # a layer norm; else a root-mean-square norm

    def __call__(self, x: Tensor) -> Tensor:
        """In float32."""
        x = x.float()
        x = x - x.mean(-1, True) if self.centred else x
        x = x * (x.square().mean(-1, True) + self.epsilon).rsqrt() * self.weight
        return x if self.bias is None else x + self.bias


def sum_type(x: Tensor, added: Sequence[Tensor]) -> torch.dtype:
    """T5 in float16 has some projections in float32, and from those on its residual stream."""
    return max((one.dtype for one in (x, *added)), key=lambda dtype: dtype.itemsize)


def _add_and_normalise(
    x: Tensor, added: Sequence[Tensor], norm: Norm, replaces: bool, fp8: bool
) -> tuple[Tensor, Tensor | Scaled]:
    """The residual stream [N, M] with up to two more `added`, and its normalised form.

    Where that `replaces` the stream, it is both.
    """
    total = (sum(one.float() for one in added) + x.float()).to(sum_type(x, added))
    exact = norm(total)
    normed = exact.to(norm.weight.dtype)
    return normed if replaces else total, Scaled.of(exact) if fp8 else normed


def _examples(device: torch.device, fp8: bool = False) -> Iterator[tuple[Any, ...]]:
    generator, types = torch.Generator().manual_seed(0), float_types(device)
    for dtype, width, count, centred, replaces in (
        (types[-1], 2100, 2, True, False),
        (types[-1] if fp8 else torch.float32, 72, 1, False, True),
    ):
        x, *added = torch.randn(1 + count, 5, width, generator=generator).to(device, dtype)
        weight, bias = torch.randn(2, width, generator=generator).to(device, dtype)
        yield x, added, Norm(weight, bias if centred else None, 0.01, centred), replaces, fp8


add_and_normalise = Kernel(
    _add_and_normalise, _examples, fp8_examples=lambda device: _examples(device, True)
)
