"""The RMS norm as one call, where torch's takes six."""

from typing import Any

import numpy as np
import torch
from numba import types
from torch import Tensor

from beamkit.kernels.cpu.across import total
from beamkit.kernels.cpu.strips import WIDTH, fma, load, splat, store
from beamkit.kernels.cpu.threads import array, parallel

_ROWS = 32


@parallel(array("float32", 2), array("float32", 1), types.float32, array("float32", 2))
def _rows(item: int, x: Any, weight: Any, epsilon: float, out: Any) -> None:
    size = len(weight)
    for row in range(item * _ROWS, min((item + 1) * _ROWS, len(x))):
        squares = splat(0)
        for at in range(0, size, WIDTH):
            strip = load((x, row, at), size - at, 0)
            squares = fma(strip, strip, squares)
        factor = splat(1 / np.sqrt(total(squares) / size + epsilon))
        for at in range(0, size, WIDTH):
            strip = load((x, row, at), size - at, 0) * factor
            store((out, row, at), size - at, strip * load((weight, at), size - at, 0))


def launch(x: Tensor, weight: Tensor, epsilon: float) -> Tensor:
    rows = x.reshape(-1, len(weight)).contiguous()
    out = torch.empty_like(rows)
    _rows(-(-len(rows) // _ROWS), rows, weight, epsilon, out)
    return out.view(x.shape)
