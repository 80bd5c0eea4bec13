"""A head at a time, where torch's indexing would go value by value."""

from typing import Any

from torch import Tensor

from beamkit.kernels.cpu.strips import WIDTH, load, store
from beamkit.kernels.cpu.threads import array, parallel

_ROWS = 32


@parallel(array("float32", 5), *2 * [array("int64", 1)], *2 * [array("float32", 3, "A")])
def _rows(item: int, kv: Any, slot: Any, cell: Any, k: Any, v: Any) -> None:
    count, heads, size = k.shape
    for row in range(item * _ROWS, min((item + 1) * _ROWS, count)):
        for head in range(heads):
            for at in range(0, size, WIDTH):
                left = size - at
                store(
                    (kv, 0, slot[row], head, cell[row], at), left, load((k, row, head, at), left, 0)
                )
                store(
                    (kv, 1, slot[row], head, cell[row], at), left, load((v, row, head, at), left, 0)
                )


def launch(kv: Tensor, slot: Tensor, cell: Tensor, k: Tensor, v: Tensor) -> None:
    assert k.stride(2) == v.stride(2) == 1
    _rows(-(-k.shape[0] // _ROWS), kv, slot, cell, k, v)
