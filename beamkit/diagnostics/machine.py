"""The most that a device does: matrix products, and reading its memory."""

from collections.abc import Callable
from typing import NamedTuple

import torch

from beamkit.backends.base import Wishes
from beamkit.backends.choice import backend_for
from beamkit.diagnostics.bench import clock
from beamkit.engines.precision import half_dtype
from beamkit.models.projection import Projection

_TRIALS = 5
_STREAMED_BYTES = 2**28  # far more than any cache holds


class PeakRates(NamedTuple):
    flops: float  # operations a second
    bandwidth: float  # bytes a second


def _fastest(work: Callable[[], object], device: torch.device) -> float:
    times = []
    for _ in range(_TRIALS):
        started = clock(device)
        work()
        times.append(clock(device) - started)
    return min(times)


@torch.inference_mode()
def measure_limits(device: torch.device, dtype: str) -> PeakRates:
    size = 1024 if device.type == "cpu" else 4096
    wide = {"int8": torch.float32, "fp8": half_dtype(device)}.get(dtype) or getattr(torch, dtype)
    packing = backend_for(device).packing(device, wide, Wishes(dtype))
    x, weight = torch.randn(2, size, size, device=device, dtype=packing.dtype)
    project = packing.packed(Projection([weight], None))
    streamed = torch.ones(_STREAMED_BYTES // 4, device=device)
    return PeakRates(
        2 * size**3 / _fastest(lambda: project(x), device),
        _STREAMED_BYTES / _fastest(streamed.sum, device),
    )
