"""Compiling a kernel, and sharing its items among torch's own OpenMP threads.

Numba's parallel loops would bring a second pool, whose threads compete with torch's spinning ones.
"""

import ctypes
import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
import torch
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from torch import Tensor

from beamkit.kernels.cpu.strips import FEATURES

# llvmlite's handle answers even `__dict__` with a C function. vLLM 0.32 on a CPU takes vars() of
# every module's members as it starts, so once Numba is imported it could start no engine.
getattr(binding.ffi.lib, "_fntab", {}).setdefault("__dict__", {})

_OPTIONS = {"error_model": "numpy", "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
_FORK = ctypes.cast(ctypes.CDLL(torch._C.__file__).GOMP_parallel, ctypes.c_void_p).value
# Part of each name in Numba's cache, which would notice a change only in this file, and whose files
# two releases or two kinds of CPU would overwrite for each other.
_SOURCES = "".join(path.read_text("utf-8") for path in sorted(Path(__file__).parent.glob("*.py")))
_STAMP = hashlib.sha256(f"{numba.__version__} {FEATURES} {_SOURCES}".encode()).hexdigest()[:12]
_BODIES: dict[str, Any] = {}

SCRATCH = 512
inlined = numba.njit(forceinline=True, **_OPTIONS)


def array(dtype: str, dimensions: int, layout: str = "C") -> Any:
    return types.Array(getattr(types, dtype), dimensions, layout)


@intrinsic
def on_stack(_: Any) -> Any:
    """A pointer to SCRATCH float32 values, which last until the body returns."""

    def generate(context: Any, builder: Any, *_: Any) -> Any:
        room = cgutils.alloca_once(builder, ir.FloatType(), SCRATCH)
        room.align = 64
        return room

    return types.CPointer(types.float32)(), generate


def _worker(context: Any, module: Any, body: Any, job_type: Any) -> Any:
    """What each thread runs: it takes the next item until none is left."""
    worker = ir.Function(module, ir.FunctionType(ir.VoidType(), [job_type]), "worker")
    worker.linkage = "internal"
    builder, (job,) = ir.IRBuilder(worker.append_basic_block()), worker.args
    taken, count, packed = (cgutils.gep_inbounds(builder, job, 0, field) for field in range(3))
    count, arguments = builder.load(count), cgutils.unpack_tuple(builder, builder.load(packed))
    for index, kind in enumerate(body.signature.args[1:]):
        if isinstance(kind, types.Array):  # borrowed, so that no thread counts references
            borrowed = context.make_array(kind)(context, builder, arguments[index])
            borrowed.meminfo = borrowed.meminfo.type(None)
            arguments[index] = borrowed._getvalue()
    take, work, done = (worker.append_basic_block() for _ in range(3))
    builder.branch(take)
    builder.position_at_end(take)
    item = builder.atomic_rmw("add", taken, count.type(1), "monotonic")
    builder.cbranch(builder.icmp_signed("<", item, count), work, done)
    builder.position_at_end(work)
    context.call_internal_no_propagate(builder, body.fndesc, body.signature, [item, *arguments])
    builder.branch(take)
    builder.position_at_end(done)
    builder.ret_void()
    return worker


@intrinsic(prefer_literal=True)
def _share(_: Any, name: Any, fork: Any, threads: Any, count: Any, arguments: Any) -> Any:
    body = _BODIES[name.literal_value].get_compile_result(types.none(types.int64, *arguments))

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        _, fork, threads, count, packed = values
        context.add_linking_libs([body.library])
        fields = cgutils.make_anonymous_struct(builder, [count.type(0), count, packed])
        job = cgutils.alloca_once_value(builder, fields)
        call = [_worker(context, builder.module, body, job.type), job, threads, threads.type(0)]
        kind = ir.FunctionType(ir.VoidType(), [value.type for value in call])
        builder.call(builder.inttoptr(fork, kind.as_pointer()), call)
        return context.get_dummy_value()

    return types.none(name, fork, threads, count, arguments), generate


def parallel(
    *parameters: Any, variant: object = ""
) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Turn `body(item, *arguments)` into `run(items, *arguments)`, which releases the GIL.

    Tensors arrive as arrays, without bounds checks. `body` may neither allocate nor raise.
    `variant` tells apart the bodies that close over different constants.
    """

    def compiled(body: Callable[..., None]) -> Callable[..., None]:
        name = f"{body.__module__.rpartition('.')[2]}_{body.__name__}{variant}_{_STAMP}"
        _BODIES[name] = numba.njit(**_OPTIONS)(body)

        def entry(fork: int, threads: int, items: int, arguments: Any) -> None:
            _share(name, fork, threads, items, arguments)

        entry.__qualname__ = name
        signature = types.none(types.intp, types.int32, types.int64, types.Tuple(parameters))
        try:
            enter = numba.njit(signature, nogil=True, cache=True)(entry)
        except (RuntimeError, OSError):  # the cache cannot be written
            enter = numba.njit(signature, nogil=True)(entry)

        def run(items: int, *arguments: Any) -> None:
            values = tuple(one.numpy() if isinstance(one, Tensor) else one for one in arguments)
            # One thread or all: for any other number, libgomp would end the rest of its pool.
            enter(_FORK, torch.get_num_threads() if items > 1 else 1, items, values)

        return run

    return compiled
