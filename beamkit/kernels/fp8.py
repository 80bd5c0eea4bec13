"""Rounding to FP8. Each row has a scale of its own, so no row's rounding depends on another."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import torch
from torch import Tensor

from beamkit.kernels.gate import Kernel, capability, float_types

FP8 = torch.float8_e4m3fn
LARGEST = 448.0
LEAST_PEAK = 1e-12  # so that a row of zeros has a scale


class Scaled(NamedTuple):
    values: Tensor  # [..., M] in FP8
    scale: Tensor  # [..., 1] in float32

    @staticmethod
    def of(x: Tensor) -> "Scaled":
        scale = x.abs().amax(-1, True).float().clamp(min=LEAST_PEAK) / LARGEST
        return Scaled((x / scale).clamp(-LARGEST, LARGEST).to(FP8), scale)

    @staticmethod
    def empty(like: Tensor, rows: int, width: int) -> "Scaled":
        return Scaled(
            like.new_empty(rows, width, dtype=FP8), like.new_empty(rows, 1, dtype=torch.float32)
        )

    def widened(self) -> Tensor:
        return self.values.float() * self.scale


def has_fp8(device: torch.device) -> bool:
    """Ada, Hopper and later. AMD's FP8 is another format."""
    return torch.version.hip is None and capability(device) >= (8, 9)


def _fp8_product(x: Scaled, weight: Scaled, bias: Tensor | None, dtype: torch.dtype) -> Tensor:
    """`x` [N, in] times `weight` [out, in], plus `bias`. `in` and `out` are multiples of 16."""
    out = x.widened() @ weight.widened().T
    return (out if bias is None else out + bias).to(dtype)


def _examples(device: torch.device) -> Iterator[tuple[Any, ...]]:
    generator, dtype = torch.Generator().manual_seed(0), float_types(device)[-1]
    x, weight = (Scaled.of(torch.randn(rows, 80, generator=generator)) for rows in (5, 48))
    moved = (Scaled(one.values.to(device), one.scale.to(device)) for one in (x, weight))
    yield *moved, torch.randn(48, generator=generator).to(device, dtype), dtype


fp8_product = Kernel(
    _fp8_product,
    lambda device: (),
    fp8_examples=_examples,
    suits=lambda device: device.type != "cpu" and has_fp8(device),
)
