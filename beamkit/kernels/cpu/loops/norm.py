"""The RMS norm as one call, where torch's takes six."""

from typing import Any

import numpy as np

from beamkit.kernels.cpu.loops.across import total
from beamkit.kernels.cpu.loops.strips import fma, load, splat, store
from beamkit.kernels.cpu.processor import WIDTH
from beamkit.kernels.cpu.products import ROWS


def rows(item: int, x: Any, weight: Any, epsilon: float, out: Any) -> None:
    size = len(weight)
    for row in range(item * ROWS, min((item + 1) * ROWS, len(x))):
        squares = splat(0)
        for at in range(0, size, WIDTH):
            strip = load((x, row, at), size - at, 0)
            squares = fma(strip, strip, squares)
        factor = splat(1 / np.sqrt(total(squares) / size + epsilon))
        for at in range(0, size, WIDTH):
            strip = load((x, row, at), size - at, 0) * factor
            store((out, row, at), size - at, strip * load((weight, at), size - at, 0))
