"""The float32 product."""

from typing import Any

from numba import types
from torch import Tensor

from beamkit.kernels.cpu.strips import fma
from beamkit.kernels.cpu.threads import array, parallel
from beamkit.kernels.cpu.tiles import extent, panel_loop, plan

_panel = panel_loop(fma)


@parallel(*(array("float32", rank) for rank in (2, 3, 1, 2)), types.int64, types.int64)
def _panels(item: int, x: Any, weights: Any, bias: Any, out: Any, height: int, parts: int) -> None:
    top, bottom, panels = extent(item, out, height, parts)
    for panel in panels:
        _panel(x, weights[0, 0], bias, out, top, bottom, panel)


def launch(x: Tensor, panels: Tensor, bias: Tensor, out: Tensor) -> None:
    items, height, parts = plan(x.shape[0], panels.shape[0])
    _panels(items, x, panels, bias, out, height, parts)
