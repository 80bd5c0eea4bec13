"""The float32 product."""

from typing import Any

from beamkit.kernels.cpu.loops.strips import fma
from beamkit.kernels.cpu.loops.tiles import extent, panel_loop

_panel = panel_loop(fma)


def product(item: int, x: Any, weights: Any, bias: Any, out: Any, height: int, parts: int) -> None:
    top, bottom, panels = extent(item, out, height, parts)
    for panel in panels:
        _panel(x, weights[0, 0], bias, out, top, bottom, panel)
