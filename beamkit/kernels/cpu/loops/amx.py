"""A matrix product on AMX's registers, each of 16 rows of 16 four-byte words.

A panel is laid out as they want it. Registers 0 to 3 hold sums, 4 and 5 rows, 6 and 7 weights.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from beamkit.kernels.cpu.loops.entry import inlined, on_stack
from beamkit.kernels.cpu.loops.strips import call, load, operation, prefetch, store
from beamkit.kernels.cpu.processor import LINE, WIDTH

ROWS = 32
room_for_sums = on_stack(ROWS * WIDTH)
_BYTE = ir.IntType(8)
# Palette 1; then for each of 8 registers, 64 bytes in a row and 16 rows.
_SHAPES = bytes([1, *15 * [0], *8 * [64, 0], *16 * [0], *8 * [16], *8 * [0]])


def _instruction(builder: Any, name: str, *operands: Any) -> None:
    values = [
        _BYTE(one) if isinstance(one, int) else one
        for one in operands  # a register's number must be a constant
    ]
    values = [builder.bitcast(v, cgutils.voidptr_t) if v.type.is_pointer else v for v in values]
    call(builder, f"llvm.x86.{name}", ir.VoidType(), *values)


@operation(types.none)
def begin(builder: Any) -> None:
    shapes = cgutils.global_constant(builder, "shapes", cgutils.make_bytearray(_SHAPES))
    _instruction(builder, "ldtilecfg", shapes)


@operation(types.none)
def end(builder: Any) -> None:
    _instruction(builder, "tilerelease")


def _at(builder: Any, address: Any, words: int) -> Any:
    return builder.gep(address, [ir.IntType(64)(words)])


@operation(types.none, None)
def _start(builder: Any, starts: Any) -> None:
    """Every row of sums begins as these 32 values."""
    for sums in range(4):
        _instruction(builder, "tileloadd64", sums, _at(builder, starts, sums % 2 * 16), _stride(0))


def _stride(words: int) -> Any:
    return ir.IntType(64)(4 * words)


@operation(types.none, None)
def _finish(builder: Any, out: Any) -> None:
    for sums in range(4):
        place = _at(builder, out, sums // 2 * 16 * WIDTH + sums % 2 * 16)
        _instruction(builder, "tilestored64", sums, place, _stride(WIDTH))


def tile_loop(multiply: str) -> Callable[..., None]:
    """`multiply` names the instruction that gives the words their meaning."""

    @operation(types.none, None, types.intp, None)
    def upper(builder: Any, x: Any, stride: Any, weights: Any) -> None:
        _instruction(builder, "tileloadd64", 4, x, stride)
        for half in range(2):
            place = _at(builder, weights, 16 * half)
            _instruction(builder, "tileloadd64", 6 + half, place, _stride(WIDTH))
            _instruction(builder, multiply, half, 4, 6 + half)

    @operation(types.none, None, types.intp)
    def lower(builder: Any, x: Any, stride: Any) -> None:
        _instruction(builder, "tileloadd64", 5, x, stride)
        for half in range(2):
            _instruction(builder, multiply, 2 + half, 5, 6 + half)

    def run(x: Any, weights: Any, starts: Any, sums: Any, out: Any, at: Any) -> None:
        """Write 32 rows times a panel to `sums`, and fetch their share of the next panel."""
        (top, row, bottom, panel), depth = at, weights.shape[1]
        column, stride = panel * WIDTH, x.strides[0]
        store((sums, 0, 0), WIDTH, load((starts, column), len(starts) - column, 0))
        lines = -(-32 // -(-(bottom - top) // ROWS))  # for each 16 words of half a panel
        wanted = (row - top) // ROWS * lines * 2 * depth
        for written in range(row, min(row + ROWS, bottom)):
            for line in range(0, WIDTH, LINE):
                prefetch((out, written, column + line))
        for half in range(0, WIDTH, 32):
            _start((sums, 0, half))
            for word in range(0, depth, 16):
                upper((x, row, word), stride, (weights, panel, word, half))
                if row + 16 < bottom:
                    lower((x, row + 16, word), stride)
                for _ in range(lines):
                    prefetch((weights, panel + 1, 0, wanted))
                    wanted += LINE
            _finish((sums, 0, half))

    compiled: Callable[..., None] = inlined(run)
    return compiled
