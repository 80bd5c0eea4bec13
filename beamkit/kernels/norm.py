"""Root-mean-square normalisation in float32."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from beamkit.kernels.gate import Kernel


def _rms_norm(x: Tensor, weight: Tensor, epsilon: float) -> Tensor:
    """Over the last axis of `x`, which is as long as `weight`."""
    return x * (x.square().mean(-1, keepdim=True) + epsilon).rsqrt() * weight


def _examples(device: torch.device) -> Iterator[tuple[Any, ...]]:
    generator = torch.Generator().manual_seed(0)
    for shape in ((70, 128), (2, 3, 77)):
        x, weight = (torch.randn(size, generator=generator) for size in (shape, shape[-1:]))
        yield x, weight, 0.01


rms_norm = Kernel(_rms_norm, _examples, ("cpu",))
