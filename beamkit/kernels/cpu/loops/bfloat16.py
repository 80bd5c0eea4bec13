"""The bfloat16 product. Two values travel as one float32, so it shares that product's loops."""

from typing import Any

from llvmlite import ir
from numba import carray

from beamkit.kernels.cpu.loops import amx
from beamkit.kernels.cpu.loops.strips import FLOAT, INT, call, load, store
from beamkit.kernels.cpu.loops.tiles import by_register, extent, panel_loop
from beamkit.kernels.cpu.processor import AMX, FEATURES, REGISTER, WIDTH
from beamkit.kernels.cpu.products import ROWS

_FLOATS = ir.VectorType(FLOAT, REGISTER)


def _dot(builder: Any, x: Any, weights: Any, sums: Any) -> Any:
    """In each lane: two products, added to a float32."""
    sums = builder.bitcast(sums, _FLOATS)
    if "+avx512bf16" in FEATURES and REGISTER == 16:
        return call(builder, "llvm.x86.avx512bf16.dpbf16ps.512", _FLOATS, sums, x, weights)
    for widen, by in ((builder.and_, -(2**16)), (builder.shl, 16)):
        bits = (widen(one, x.type([INT(by)] * REGISTER)) for one in (x, weights))
        factors = [builder.bitcast(one, _FLOATS) for one in bits]
        sums = call(builder, f"llvm.fma.v{REGISTER}f32", _FLOATS, *factors, sums)
    return sums


def narrow(item: int, x: Any, out: Any, padded: int) -> None:
    for row in range(item * ROWS, min((item + 1) * ROWS, len(x))):
        for at in range(0, padded, WIDTH):
            store((out, row, at), padded - at, load((x, row, at), x.shape[1] - at, 0))


_panel, _tile = panel_loop(by_register(_dot)), amx.tile_loop("tdpbf16ps")


def _on_vectors(
    item: int, x: Any, weights: Any, bias: Any, out: Any, height: int, parts: int
) -> None:
    top, bottom, panels = extent(item, out, height, parts)
    for panel in panels:
        _panel(x, weights[0, 0], bias, out, top, bottom, panel)


def _on_amx(item: int, x: Any, weights: Any, bias: Any, out: Any, height: int, parts: int) -> None:
    top, bottom, panels = extent(item, out, height, parts)
    sums = carray(amx.room_for_sums(), (amx.ROWS, WIDTH))
    amx.begin()
    for panel in panels:
        column = panel * WIDTH
        for first in range(top, bottom, amx.ROWS):
            _tile(x, weights, bias, sums, out, (top, first, bottom, panel))
            for row in range(first, min(first + amx.ROWS, bottom)):
                strip = load((sums, row - first, 0), WIDTH, 0)
                store((out, row, column), out.shape[1] - column, strip)
    amx.end()


product = _on_amx if AMX else _on_vectors
