"""Helpers for per-slot state that grows on demand and moves to the device without a sync."""

import math
from collections.abc import Hashable, Sequence
from typing import Any, Generic, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

Key = TypeVar("Key", bound=Hashable)
_ALIGNMENT = 16  # Triton compiles a kernel again for an address that is no multiple of this


class Parcel:
    """Arrays of fixed shapes, side by side in one run of bytes, so that one copy moves them all."""

    def __init__(self, arrays: Sequence[NDArray[Any]]):
        self._parts, self.size = [], 0
        for array in arrays:
            self._parts.append((array.shape, array.dtype, self.size))
            self.size += -(-array.nbytes // _ALIGNMENT) * _ALIGNMENT

    def send(self, arrays: Sequence[NDArray[Any]], target: Tensor) -> None:
        """To the bytes of `target`. The host does not wait for the device to take them."""
        staged = torch.empty(self.size, dtype=torch.uint8, device="cpu", pin_memory=target.is_cuda)
        memory = staged.numpy()
        for array, (shape, dtype, start) in zip(arrays, self._parts, strict=True):
            if array.size:
                np.ndarray(shape, dtype, memory, start)[...] = array
        target.copy_(staged, non_blocking=target.is_cuda)

    def opened(self, target: Tensor) -> list[Tensor]:
        """The arrays, as views of `target`."""
        return [
            target[start : start + math.prod(shape) * dtype.itemsize]
            .view(getattr(torch, dtype.name))
            .view(shape)
            for shape, dtype, start in self._parts
        ]


def upload(array: NDArray[Any], device: torch.device) -> Tensor:
    """A copy of `array` on `device`. The host does not wait for the device to take it."""
    if device.type != "cuda":
        return torch.from_numpy(array.copy()).to(device)
    staged = torch.from_numpy(np.require(array, requirements=["C", "W"])).pin_memory()
    return staged.to(device, non_blocking=True)


def upload_all(arrays: Sequence[NDArray[Any]], device: torch.device) -> list[Tensor]:
    if device.type != "cuda":
        return [upload(array, device) for array in arrays]
    parcel = Parcel(arrays)
    parcel.send(arrays, target := torch.empty(parcel.size, dtype=torch.uint8, device=device))
    return parcel.opened(target)


def row_bucket(rows: int) -> int:
    """`rows`, rounded up to a multiple of 4 or 8, or by at most an eighth."""
    unit = 4 if rows <= 16 else 1 << max(3, rows.bit_length() - 4)
    return -(-rows // unit) * unit


def power_of_two(count: int) -> int:
    """The least that is `count` or more; 0 stays 0."""
    return count and 1 << (count - 1).bit_length()


def grown(table: Any, shape: tuple[int, ...], fill: float, right_aligned: bool = False) -> Any:
    """`table` (NumPy or torch), enlarged where it is smaller than `shape`.

    With `right_aligned`, the last axis grows on the left.
    """
    old = table.shape
    new = tuple(map(max, old, shape))
    if new == old:
        return table
    if isinstance(table, Tensor):
        larger: Any = table.new_full(new, fill)
    else:
        larger = np.full(new, fill, table.dtype)
    kept = [slice(size) for size in old]
    if right_aligned:
        kept[-1] = slice(new[-1] - old[-1], None)
    larger[tuple(kept)] = table
    return larger


class Interner(Generic[Key]):
    """Gives equal keys one number, from 1, for as long as any request holds it."""

    def __init__(self) -> None:
        self._numbers: dict[Key, int] = {}
        self._held: dict[int, tuple[Key, int]] = {}
        self._next = 1

    def acquire(self, key: Key, holders: int = 1) -> int:
        number = self._numbers.setdefault(key, self._next)
        self._next += number == self._next
        self._held[number] = key, self._held.get(number, (key, 0))[1] + holders
        return number

    def release(self, number: int) -> bool:
        """Returns whether that was the last holder."""
        key, count = self._held.pop(number)
        if count > 1:
            self._held[number] = key, count - 1
        else:
            del self._numbers[key]
        return count == 1

    def __getitem__(self, number: int) -> Key:
        return self._held[number][0]
