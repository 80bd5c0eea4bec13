"""The precision that a model runs in, and what a user of a GPU is told about it."""

import time
import warnings

import torch

from beamkit.engines.options import dtype_name
from beamkit.kernels.gate import float_types
from beamkit.models.info import ModelInfo

_PROBE_SIZE = 4096
_WORTH_SAYING = 1.5


def half_dtype(device: torch.device) -> torch.dtype:
    """bfloat16 where the device has it, since it does not overflow."""
    return float_types(device)[-1]


def has_tensor_cores(device: torch.device) -> bool:
    return device.type == "cuda"


def checkpoint_dtype(info: ModelInfo) -> torch.dtype | None:
    declared = getattr(torch, info.facts.dtype, None)
    return declared if isinstance(declared, torch.dtype) else None


def pick_dtype(name: str | None, device: torch.device, info: ModelInfo) -> torch.dtype:
    """float32 on a CPU, where it is exact and mostly fastest; elsewhere the checkpoint's own."""
    if name == "fp8":  # of all that lies between its products
        return half_dtype(device)
    if name is not None:
        return torch.float32 if name == "int8" else getattr(torch, name)
    return (device.type != "cpu" and checkpoint_dtype(info)) or torch.float32


def rounds_to_tf32(device: torch.device) -> bool:
    """Whether float32 products lose bits there, as NVIDIA's containers have them do."""
    x = torch.full((256, 256), 1 + 2**-15, device=device)
    return bool((x @ torch.eye(256, device=device) != x).any())


def _product_seconds(device: torch.device, dtype: torch.dtype) -> float:
    x, seconds = torch.randn(_PROBE_SIZE, _PROBE_SIZE, device=device).to(dtype), []
    for _ in range(4):
        started = time.perf_counter()
        (x @ x.T)[0, 0].item()  # reading it waits for the device
        seconds.append(time.perf_counter() - started)
    return min(seconds)


def suggest_half_precision(info: ModelInfo, half: torch.dtype, gain: float | None) -> None:
    """One line. `gain` is how much faster this GPU multiplies in `half`, if that was measured."""
    if gain is None or gain >= _WORTH_SAYING:
        factor = "several times" if gain is None else f"{gain:.1f}x"
        warnings.warn(
            f"{info.name} runs in float32, which uses no tensor cores. With --dtype "
            f"{dtype_name(half)} this GPU multiplies {factor} as fast, in half the "
            "memory, and some results change. --dtype float32 hides this note.",
            stacklevel=2,
        )


def comment_on_float32(info: ModelInfo, device: torch.device, chosen: bool) -> None:
    """Say what it costs on a GPU, unless it was `chosen`; or that torch is set to round it."""
    if rounds_to_tf32(device):
        warnings.warn(
            "torch is set to round float32 products to TF32 on this GPU, so results may differ "
            "from exact ones. Unset TORCH_ALLOW_TF32_CUBLAS_OVERRIDE, and leave torch's matmul "
            "precision at 'highest'.",
            stacklevel=2,
        )
    elif not chosen:
        half = half_dtype(device)
        gain = _product_seconds(device, torch.float32) / _product_seconds(device, half)
        suggest_half_precision(info, half, gain)
