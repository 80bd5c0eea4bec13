"""The device, and how much of its memory is free."""

import contextlib
from pathlib import Path

import psutil
import torch

from beamkit.errors import UnsupportedError, first_line
from beamkit.kernels import gathered
from beamkit.kernels.attention import beam_attention
from beamkit.kernels.cells import write_cells
from beamkit.kernels.top_tokens import top_tokens
from beamkit.models.network import Network


def pick_device(name: str | None) -> torch.device:
    if name is None or name == "auto":
        return torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")
    try:
        return torch.zeros(1, device=name).device
    except (RuntimeError, AssertionError, ImportError) as error:
        raise UnsupportedError(
            f"The device {name!r} cannot be used: {first_line(error)[:200]}. Try --device cpu."
        ) from error


def _free_host_memory() -> int:
    free = psutil.virtual_memory().available
    with contextlib.suppress(OSError, ValueError):  # no container, or one without a limit
        limit = int(Path("/sys/fs/cgroup/memory.max").read_text())
        free = min(free, limit - psutil.Process().memory_info().rss)
    return free


def default_budget(device: torch.device) -> int:
    """Bytes for all but the weights. The rest is for the allocator's gaps and other programs."""
    backend = getattr(torch, device.type, None)
    if hasattr(backend, "mem_get_info"):
        backend.empty_cache()  # type: ignore[union-attr]  # loading has left freed blocks behind
        return int(0.7 * backend.mem_get_info(device)[0])  # type: ignore[union-attr]
    return _free_host_memory() // 2


def default_rows(device: torch.device, dtype: str) -> int:
    """Past these, a step gains no more from its matrix products and loses more to padding."""
    if device.type != "cpu":
        return 2048
    return 192 if dtype == "int8" else 96


def prepare_kernels(device: torch.device, dtype: torch.dtype, decoder: Network) -> None:
    """Compile those that loading has not used, so that the first step is like any other."""
    top_tokens.runs_on(device)
    beam_attention.runs_on(device)
    if dtype == torch.float32 and gathered.gathered_attention.runs_on(device):
        write_cells.runs_on(device)
        for size in {heads.size for heads in decoder.attentions}:
            examples = gathered.examples(device, size, decoder.kv_dtype or dtype)
            gathered.gathered_attention(*next(examples))


def is_out_of_memory(error: BaseException) -> bool:
    # Only the accelerators' allocators have an exception type of their own.
    worded = "allocate memory" in str(error) or "out of memory" in str(error).lower()
    return worded or isinstance(error, torch.OutOfMemoryError | MemoryError)
