"""The int8 product. Four bytes travel as one float32, so it shares that product's loops."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from torch import Tensor

from beamkit.kernels.cpu.across import hadamard, largest, picked, total
from beamkit.kernels.cpu.strips import (
    FEATURES,
    FLOAT,
    INT,
    REGISTER,
    ROUNDER,
    STRIP,
    WIDTH,
    call,
    load,
    maximum,
    operation,
    splat,
    store,
)
from beamkit.kernels.cpu.threads import array, inlined, parallel
from beamkit.kernels.cpu.tiles import extent, panel_loop, plan
from beamkit.kernels.int8 import SMALLEST_PEAK, ZERO, Int8Weights

_ROWS = 32  # of an item, when they are quantised
_INTS = ir.VectorType(INT, REGISTER)
_SHORTS, _BYTES = (ir.VectorType(ir.IntType(32 // n), n * REGISTER) for n in (2, 4))
_PAIRWISE = {
    16: ("avx512.pmaddubs.w.512", "avx512.pmaddw.d.512"),
    8: ("avx2.pmadd.ub.sw", "avx2.pmadd.wd"),
}


def _dot_register(builder: Any, *operands: Any) -> Any:
    x, weights, sums = (builder.bitcast(operand, _INTS) for operand in operands)
    if "+avx512vnni" in FEATURES or (REGISTER == 8 and "+avxvnni" in FEATURES):
        return call(builder, f"llvm.x86.avx512.vpdpbusd.{32 * REGISTER}", _INTS, sums, x, weights)
    of_bytes, of_shorts = (f"llvm.x86.{name}" for name in _PAIRWISE[REGISTER])
    pairs = call(
        builder, of_bytes, _SHORTS, *(builder.bitcast(one, _BYTES) for one in (x, weights))
    )
    ones = _SHORTS([_SHORTS.element(1)] * _SHORTS.count)
    return builder.add(sums, call(builder, of_shorts, _INTS, pairs, ones))


@operation(STRIP, STRIP, STRIP, STRIP)
def _dot(builder: Any, *strips: Any) -> Any:
    """In each lane: four unsigned bytes times four signed ones, added to an int32."""
    parts = [
        _dot_register(builder, *(picked(builder, s, s, range(at, at + REGISTER)) for s in strips))
        for at in range(0, WIDTH, REGISTER)
    ]
    while len(parts) > 1:
        pairs = zip(parts[::2], parts[1::2], strict=True)
        parts = [picked(builder, a, b, range(2 * a.type.count)) for a, b in pairs]
    return builder.bitcast(parts[0], strips[0].type)


@operation(STRIP, STRIP)
def _from_int32(builder: Any, strip: Any) -> Any:
    return builder.sitofp(builder.bitcast(strip, ir.VectorType(INT, WIDTH)), strip.type)


@operation(types.none, None, STRIP)
def _store_bytes(builder: Any, address: Any, strip: Any) -> None:
    """Each lane's nearest whole number, plus ZERO."""
    rounded = builder.fadd(strip, strip.type([FLOAT(ROUNDER + ZERO)] * WIDTH))
    ints = builder.bitcast(rounded, ir.VectorType(INT, WIDTH))
    lowest = builder.trunc(ints, ir.VectorType(ir.IntType(8), WIDTH))
    builder.store(lowest, builder.bitcast(address, lowest.type.as_pointer()), align=1)


@inlined
def _turned(x: Any, balance: Any, row: int, at: int) -> Any:
    left = len(balance) - at
    return hadamard(load((x, row, at), left, 0) * load((balance, at), left, 0))


@parallel(*(array("float32", rank) for rank in (2, 1, 2, 1)))
def _quantize(item: int, x: Any, balance: Any, whole: Any, step: Any) -> None:
    for row in range(item * _ROWS, min((item + 1) * _ROWS, len(x))):
        peaks, faults = splat(SMALLEST_PEAK), splat(0)
        for at in range(0, 4 * whole.shape[1], WIDTH):
            strip = _turned(x, balance, row, at)
            peaks = maximum(maximum(strip, splat(0) - strip), peaks)
            faults = faults + (strip - strip)
        step[row] = largest(peaks) / np.float32(127) + total(faults)
        per_step = splat(np.float32(1) / step[row])
        for at in range(0, 4 * whole.shape[1], WIDTH):
            _store_bytes((whole, row, at // 4), _turned(x, balance, row, at) * per_step)


_panel = panel_loop(_dot)


@parallel(*(array("float32", rank) for rank in (2, 1, 3, 2, 2)), types.int64, types.int64)
def _panels(
    item: int, x: Any, step: Any, weights: Any, by_output: Any, out: Any, height: int, parts: int
) -> None:
    top, bottom, panels = extent(item, out, height, parts)
    for panel in panels:
        _panel(x, weights[0, 0], by_output[0], out, top, bottom, panel)
        column = panel * WIDTH
        count = out.shape[1] - column
        scale, bias = load((by_output, 1, column), count, 0), load((by_output, 2, column), count, 0)
        for row in range(top, bottom):
            sums = _from_int32(load((out, row, column), count, 0))
            store((out, row, column), count, sums * scale * splat(step[row]) + bias)


def launch(x: Tensor, weights: Int8Weights, out: Tensor) -> None:
    rows, (panels, depth, _) = x.shape[0], weights.panels.shape
    whole, step = np.empty((rows, depth), np.float32), np.empty(rows, np.float32)
    _quantize(-(-rows // _ROWS), x, weights.balance, whole, step)
    items, height, parts = plan(rows, panels)
    _panels(items, whole, step, weights.panels, weights.by_output, out, height, parts)
