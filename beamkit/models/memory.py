"""Keeping a long job's resident memory from creeping up."""

import ctypes
import math
import mmap
import sys

import torch
from torch import Tensor


def zeros_like_shape(like: Tensor, *shape: int) -> Tensor:
    """On a CPU, in pages of its own: unwritten ones cost nothing, and all go back when it is freed.

    From the heap, storage that is regrown a little at a time leaves holes that nothing fits.
    """
    size = math.prod(shape) * like.element_size()
    if like.device.type != "cpu" or sys.platform != "linux" or not size:
        return like.new_zeros(shape)
    try:
        pages = mmap.mmap(-1, size, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS)
    except OSError as error:
        raise MemoryError from error
    return torch.frombuffer(pages, dtype=like.dtype).view(shape)


def return_free_memory() -> None:
    """glibc keeps what a thread has freed for that thread, until it is asked."""
    if sys.platform == "linux" and hasattr(libc := ctypes.CDLL(None), "malloc_trim"):
        libc.malloc_trim(0)
