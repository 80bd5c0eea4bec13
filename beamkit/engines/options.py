"""How an engine is to be started. Imports nothing heavy, so the command line can use it."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from beamkit.errors import UsageError

ENGINES = ("auto", "embedded", "vllm", "remote")
DTYPES = ("float32", "bfloat16", "float16", "int8")
_REMOTE_ONLY = ("base_url", "served_model", "concurrency")
_LOCAL_ONLY = ("device", "dtype", "lora", "memory_budget", "vllm_args")
_UNITS = {"": 1, "K": 2**10, "M": 2**20, "G": 2**30, "T": 2**40}


def parse_bytes(size: int | str) -> int:
    match = re.fullmatch(r"(\d+(?:\.\d+)?) *([KMGT]?)(?:I?B)?", str(size).strip().upper())
    if match is None or not (count := int(float(match[1]) * _UNITS[match[2]])):
        raise UsageError(f"A size is written like 512MB or 4GB; got {size!r}.")
    return count


def format_bytes(count: int) -> str:
    unit = max((u for u in _UNITS if _UNITS[u] <= max(count, 1)), key=_UNITS.__getitem__)
    return f"{count / _UNITS[unit]:.1f} {unit}B"


@dataclass(frozen=True)
class EngineOptions:
    """docs/engines.md defines each field."""

    engine: str = "auto"
    device: str | None = None
    dtype: str | None = None
    lora: str | None = None
    revision: str | None = None
    memory_budget: int | None = None
    max_rows: int | None = None
    vllm_args: Mapping[str, Any] = field(default_factory=dict)
    base_url: str | None = field(default=None, repr=False)  # it may hold a password
    served_model: str | None = None
    concurrency: int | None = None
    screen: int | None = None

    def __post_init__(self) -> None:
        if self.engine not in ENGINES:
            raise UsageError(f"engine must be one of {', '.join(ENGINES)}; got {self.engine!r}.")
        if self.dtype not in (None, *DTYPES):
            raise UsageError(f"dtype must be one of {', '.join(DTYPES)}; got {self.dtype!r}.")
        for name in ("max_rows", "concurrency", "screen"):
            value = getattr(self, name)
            if value is not None and not (isinstance(value, int) and value > 0):
                raise UsageError(f"{name} must be a whole number, 1 or more; got {value!r}.")
        if self.lossy and self.engine not in ("auto", "embedded"):
            raise UsageError(f"int8 and screening are the embedded engine's, not {self.engine}'s.")
        if self.screen and self.dtype not in (None, "float32", "int8"):
            raise UsageError(f"screen works with float32 and int8, not with {self.dtype}.")
        remote = self.engine == "remote"
        for name in _LOCAL_ONLY if remote else _REMOTE_ONLY:
            if getattr(self, name):
                why = "the server decides that" if remote else "pass --engine remote"
                raise UsageError(f"{name} has no effect on the {self.engine} engine: {why}.")
        if remote and not self.base_url:
            raise UsageError(
                "The remote engine needs --base-url, such as http://127.0.0.1:8000/v1."
            )

    @property
    def lossy(self) -> bool:
        return self.dtype == "int8" or self.screen is not None
