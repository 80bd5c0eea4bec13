"""A head at a time, where torch's indexing would go value by value."""

from typing import Any

from beamkit.kernels.cpu.loops.strips import load, store
from beamkit.kernels.cpu.processor import WIDTH
from beamkit.kernels.cpu.products import ROWS


def rows(item: int, kv: Any, slot: Any, cell: Any, k: Any, v: Any) -> None:
    count, heads, size = k.shape
    for row in range(item * ROWS, min((item + 1) * ROWS, count)):
        for head in range(heads):
            for at in range(0, size, WIDTH):
                left = size - at
                store(
                    (kv, 0, slot[row], head, cell[row], at), left, load((k, row, head, at), left, 0)
                )
                store(
                    (kv, 1, slot[row], head, cell[row], at), left, load((v, row, head, at), left, 0)
                )
