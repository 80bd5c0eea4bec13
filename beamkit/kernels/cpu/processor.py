"""What this CPU can do. Numba's own variables name another one to compile for."""

import ctypes
import os

from llvmlite import binding

# llvmlite's handle answers even `__dict__` with a C function. vLLM 0.32 on a CPU takes vars() of
# every module's members as it starts, so once this is imported it could start no engine.
getattr(binding.ffi.lib, "_fntab", {}).setdefault("__dict__", {})

NAME = os.environ.get("NUMBA_CPU_NAME") or binding.get_host_cpu_name()
FEATURES = os.environ.get("NUMBA_CPU_FEATURES") or binding.get_host_cpu_features().flatten()
# In values. Six strips of sums, one of weights and a broadcast value fill the registers.
REGISTER, WIDTH = (16, 64) if "+avx512bw" in FEATURES else (8, 16)
LINE = 16  # four-byte values in a cache line


def _may_use_amx() -> bool:
    """Linux saves the matrix registers only for a process that asks."""
    arch_prctl, request_permission, tile_data = 158, 0x1023, 18
    if WIDTH < 64 or not all(f"+amx-{part}" in FEATURES for part in ("tile", "int8", "bf16")):
        return False
    words = map(ctypes.c_long, (arch_prctl, request_permission, tile_data))
    return bool(ctypes.CDLL(None).syscall(*words) == 0)


AMX = _may_use_amx()
