"""Operations across the lanes of a strip."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from beamkit.kernels.cpu.loops.strips import (
    FLOAT,
    INT,
    STRIP,
    greater,
    operation,
    repeated,
    summed,
)
from beamkit.kernels.cpu.processor import REGISTER, WIDTH


def picked(builder: Any, a: Any, b: Any, lanes: Iterable[int]) -> Any:
    """Lanes of `a` followed by `b`."""
    chosen = [INT(lane) for lane in lanes]
    return builder.shuffle_vector(a, b, ir.VectorType(INT, len(chosen))(chosen))


def _folded(builder: Any, vector: Any, join: Callable[..., Any], size: int) -> Any:
    """Join the halves, until `size` lanes are left."""
    while (half := vector.type.count // 2) >= size:
        halves = (picked(builder, vector, vector, range(at, at + half)) for at in (0, half))
        vector = join(builder, *halves)
    return vector


def _of_all(join: Callable[..., Any], builder: Any, strip: Any) -> Any:
    return builder.extract_element(_folded(builder, strip, join, 1), INT(0))


def _by_four(join: Callable[..., Any], builder: Any, strip: Any) -> Any:
    """Each lane gets the result for all those whose number is the same modulo 4."""
    four = _folded(builder, strip, join, 4)
    return picked(builder, four, four, (lane % 4 for lane in range(WIDTH)))


total = operation(types.float32, STRIP)(partial(_of_all, summed))
largest = operation(types.float32, STRIP)(partial(_of_all, greater))
by_four_total = operation(STRIP, STRIP)(partial(_by_four, summed))
by_four_largest = operation(STRIP, STRIP)(partial(_by_four, greater))


@operation(types.none, None, STRIP, STRIP, STRIP, STRIP)
def totals(builder: Any, address: Any, *strips: Any) -> None:
    """Store four strips' totals side by side. They share most of the additions."""

    def merged(a: Any, b: Any, run: int) -> Any:
        """Runs of `a` and of `b` in turn, each the sum of two neighbouring runs."""
        lower = [lane + (REGISTER - run) * (lane // run % 2) for lane in range(REGISTER)]
        halves = (picked(builder, a, b, (lane + up for lane in lower)) for up in (0, run))
        return summed(builder, *halves)

    a, b, c, d = (_folded(builder, strip, summed, REGISTER) for strip in strips)
    four = _folded(builder, merged(merged(a, b, 1), merged(c, d, 1), 2), summed, 4)
    builder.store(four, builder.bitcast(address, four.type.as_pointer()), align=4)


@operation(STRIP, STRIP)
def hadamard(builder: Any, strip: Any) -> Any:
    """Each 16 lanes times Sylvester's matrix of ones and minus ones."""
    for run in (1, 2, 4, 8):
        partner = picked(builder, strip, strip, (lane ^ run for lane in range(WIDTH)))
        signs = strip.type([FLOAT(-1 if lane & run else 1) for lane in range(WIDTH)])
        strip = summed(builder, builder.fmul(strip, signs, flags=["contract"]), partner)
    return strip


@operation(types.float32, STRIP, types.intp)
def lane(builder: Any, strip: Any, index: Any) -> Any:
    return builder.extract_element(strip, index)


def _lanes_where(comparison: str, builder: Any, strip: Any, bound: Any) -> Any:
    """A bit for each lane."""
    holds = builder.fcmp_ordered(comparison, strip, repeated(builder, bound))
    return builder.zext(builder.bitcast(holds, ir.IntType(WIDTH)), ir.IntType(64))


lanes_above = operation(types.int64, STRIP, types.float32)(partial(_lanes_where, ">"))
lanes_reaching = operation(types.int64, STRIP, types.float32)(partial(_lanes_where, ">="))


@operation(types.int64, types.int64)
def lowest_bit(builder: Any, bits: Any) -> Any:
    return builder.cttz(bits, cgutils.true_bit)


@operation(types.int64, types.int64)
def bit_count(builder: Any, bits: Any) -> Any:
    return builder.ctpop(bits)
