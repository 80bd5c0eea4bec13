"""Helpers for per-slot state that grows on demand and moves to the device without a sync."""

from collections.abc import Hashable
from typing import Any, Generic, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

Key = TypeVar("Key", bound=Hashable)


def staged(array: NDArray[Any], device: torch.device) -> Tensor:
    """A copy of `array` that `device` can take while the host goes on."""
    if device.type == "cuda":
        return torch.from_numpy(np.require(array, requirements=["C", "W"])).pin_memory()
    return torch.from_numpy(array.copy())


def upload(array: NDArray[Any], device: torch.device) -> Tensor:
    """A copy of `array` on `device`. The host does not wait for the device to take it."""
    return staged(array, device).to(device, non_blocking=device.type == "cuda")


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

    def acquire(self, key: Key) -> int:
        number = self._numbers.setdefault(key, self._next)
        self._next += number == self._next
        self._held[number] = key, self._held.get(number, (key, 0))[1] + 1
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
