"""The device, and how much of its memory is free."""

import contextlib
from pathlib import Path
from typing import Any

import psutil
import torch

from beamkit.errors import UnsupportedError, first_line


def pick_device(name: str | None) -> torch.device:
    if name is None or name == "auto":
        found = torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")
        # With its index, as a tensor names it, so that no kernel is checked under both names.
        return torch.empty(0, device=found).device if found.type == "cuda" else found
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


def free_memory(device: torch.device) -> int | None:
    """An accelerator's own, if it says."""
    module: Any = getattr(torch, device.type, None)
    if not hasattr(module, "mem_get_info"):
        return None
    module.empty_cache()  # blocks that were freed do not count until they are handed back
    return int(module.mem_get_info(device)[0])


def default_budget(device: torch.device, share: float) -> int:
    """Bytes for all but the weights: a `share` of an accelerator's, or half of the host's."""
    free = free_memory(device)
    return _free_host_memory() // 2 if free is None else int(share * free)


def is_out_of_memory(error: BaseException) -> bool:
    # Only the accelerators' allocators have an exception type of their own.
    worded = "allocate memory" in str(error) or "out of memory" in str(error).lower()
    return worded or isinstance(error, torch.OutOfMemoryError | MemoryError)
