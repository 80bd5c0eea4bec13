"""A strip: WIDTH float32 values that stay in vector registers, as a Numba type.

Numba's own vectoriser cannot hold a tile of sums in registers, and has no vector exponential.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

from llvmlite import binding, ir
from numba import config, types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

FEATURES = config.CPU_FEATURES or binding.get_host_cpu_features().flatten()
# In values. Six strips of sums, one of weights and a broadcast value fill the registers.
REGISTER, WIDTH = (16, 64) if "+avx512bw" in FEATURES else (8, 16)
LINE = 16  # values in a cache line
# Added to a number, this rounds it to a whole one and leaves that in the lowest bits.
ROUNDER = 1.5 * 2**23

FLOAT, INT = ir.FloatType(), ir.IntType(32)
_FLOATS, _INTS = ir.VectorType(FLOAT, WIDTH), ir.VectorType(INT, WIDTH)


class _Strip(types.Type):
    def __init__(self) -> None:
        super().__init__("Strip")


@register_model(_Strip)
class _StripModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any):
        super().__init__(manager, kind, _FLOATS)


STRIP = _Strip()


def operation(result: Any, *parameters: Any) -> Callable[[Callable[..., Any]], Any]:
    """Make `emit(builder, *values)` callable from kernels.

    A parameter of `None` is a place, `(array, index, ...)`, and reaches `emit` as its address.
    """

    def declare(emit: Callable[..., Any]) -> Any:
        def generate(context: Any, builder: Any, signature: Any, packed: Any) -> Any:
            values = cgutils.unpack_tuple(builder, packed[0])
            operands = [
                context.cast(builder, value, given, wanted)
                if wanted
                else _address(context, builder, value, given)
                for value, given, wanted in zip(values, signature.args[0], parameters, strict=True)
            ]
            return emit(builder, *operands) or context.get_dummy_value()

        def typed(_: Any, *given: Any) -> Any:
            return result(types.StarArgTuple.from_types(given)), generate

        return intrinsic(typed)

    return declare


def _address(context: Any, builder: Any, place: Any, kinds: Any) -> Any:
    array, *indices = cgutils.unpack_tuple(builder, place)
    indices = [
        context.cast(builder, *at, types.intp) for at in zip(indices, kinds[1:], strict=True)
    ]
    array = context.make_array(kinds[0])(context, builder, array)
    return cgutils.get_item_pointer(context, builder, kinds[0], array, indices)


def call(builder: Any, name: str, result: Any, *values: Any) -> Any:
    kind = ir.FunctionType(result, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), values)


def repeated(builder: Any, value: Any) -> Any:
    blank = ir.VectorType(value.type, WIDTH)(ir.Undefined)
    return builder.shuffle_vector(builder.insert_element(blank, value, INT(0)), blank, _INTS(None))


def _constant(value: float) -> Any:
    return _FLOATS([FLOAT(value)] * WIDTH)


def _first_lanes(builder: Any, count: Any) -> Any:
    lanes = _INTS([INT(lane) for lane in range(WIDTH)])
    return builder.icmp_signed("<", lanes, repeated(builder, builder.trunc(count, INT)))


def _whole_or_part(builder: Any, count: Any) -> Any:
    return builder.if_else(builder.icmp_signed(">=", count, count.type(WIDTH)), likely=True)


def _fused(builder: Any, a: Any, b: Any, c: Any) -> Any:
    return call(builder, f"llvm.fma.v{WIDTH}f32", _FLOATS, a, b, c)


def greater(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


def summed(builder: Any, a: Any, b: Any) -> Any:
    return builder.fadd(a, b, flags=["contract"])


splat = operation(STRIP, types.float32)(repeated)
fma = operation(STRIP, STRIP, STRIP, STRIP)(_fused)
address = operation(types.CPointer(types.float32), None)(lambda _, pointer: pointer)
maximum = operation(STRIP, STRIP, STRIP)(greater)


@operation(STRIP, None, types.intp, types.float32)
def load(builder: Any, address: Any, count: Any, fill: Any) -> Any:
    """The `count` values from a place on, or the first WIDTH of them; then `fill`."""
    address = builder.bitcast(address, _FLOATS.as_pointer())
    slot = cgutils.alloca_once(builder, _FLOATS)
    with _whole_or_part(builder, count) as (whole, part):
        with whole:
            builder.store(builder.load(address, align=4), slot)
        with part:
            masked = address, INT(4), _first_lanes(builder, count), repeated(builder, fill)
            builder.store(call(builder, f"llvm.masked.load.v{WIDTH}f32.p0", _FLOATS, *masked), slot)
    return builder.load(slot)


@operation(types.none, None, types.intp, STRIP)
def store(builder: Any, address: Any, count: Any, strip: Any) -> None:
    address = builder.bitcast(address, _FLOATS.as_pointer())
    with _whole_or_part(builder, count) as (whole, part):
        with whole:
            builder.store(strip, address, align=4)
        with part:
            masked = strip, address, INT(4), _first_lanes(builder, count)
            call(builder, f"llvm.masked.store.v{WIDTH}f32.p0", ir.VoidType(), *masked)


@operation(types.none, None)
def prefetch(builder: Any, address: Any) -> None:
    """Start a line on its way to the second-level cache. The place may be out of bounds."""
    address = builder.bitcast(address, cgutils.voidptr_t)
    call(builder, "llvm.prefetch.p0", ir.VoidType(), address, INT(0), INT(2), INT(1))


@operation(STRIP, STRIP)
def exp(builder: Any, x: Any) -> Any:
    """For x <= 0, to an ulp or two: 2 ** n times Taylor's series for what is left of x."""
    rounder = _constant(ROUNDER + 127)  # with the exponent's bias
    rounded = _fused(builder, x, _constant(1 / math.log(2)), rounder)
    whole, rest, coarse = builder.fsub(rounded, rounder), x, 355 / 512
    for part in (coarse, math.log(2) - coarse):
        rest = _fused(builder, whole, _constant(-part), rest)
    series = _constant(1 / math.factorial(7))
    for degree in range(6, -1, -1):
        series = _fused(builder, series, rest, _constant(1 / math.factorial(degree)))
    power = builder.shl(builder.bitcast(rounded, _INTS), _INTS([INT(23)] * WIDTH))
    # Far above the subnormal numbers, with which every later product would be slow.
    negligible = builder.fcmp_ordered("<", x, _constant(-60))
    product = builder.fmul(series, builder.bitcast(power, _FLOATS))
    return builder.select(negligible, _constant(0), product)


def _overload(symbol: Any, instruction: str) -> None:
    @operation(STRIP, STRIP, STRIP)
    def apply(builder: Any, a: Any, b: Any) -> Any:
        return getattr(builder, instruction)(a, b, flags=["contract"])

    @overload(symbol)
    def of_strips(a, b):  # type: ignore[no-untyped-def]  # Numba compares the two signatures
        return (lambda a, b: apply(a, b)) if a == b == STRIP else None


_overload(operator.add, "fadd")
_overload(operator.sub, "fsub")
_overload(operator.mul, "fmul")
_overload(operator.truediv, "fdiv")
