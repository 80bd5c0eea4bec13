"""The bounds on one query, and what comes of running it."""

import math
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from beamkit.errors import UsageError

_LEAST_MEMORY = 32 * 2**20
_LONGEST_TIMEOUT = 86_400


@dataclass(frozen=True)
class Limits:
    timeout: float = 10.0  # seconds
    rows: int = 10_000
    memory: int = 2**30  # bytes

    def __post_init__(self) -> None:
        checks = (
            (
                "timeout",
                self.timeout,
                int | float,
                0.001,
                _LONGEST_TIMEOUT,
                "0.001 to 86400 seconds",
            ),
            ("row limit", self.rows, int, 1, 2**31 - 2, "a whole number from 1 to two billion"),
            ("memory limit", self.memory, int, _LEAST_MEMORY, math.inf, "32MB or more"),
        )
        for name, value, kind, low, high, wanted in checks:
            if isinstance(value, bool) or not isinstance(value, kind) or not low <= value <= high:
                raise UsageError(f"A query's {name} must be {wanted}; got {value!r}.")


Status = Literal["ok", "row_limit", "error", "timeout", "memory_limit"]
ResultRow = tuple[Any, ...]


class Execution(NamedTuple):
    """At the row limit, `rows` are the first ones. Undecodable bytes in a text are surrogates."""

    status: Status
    rows: tuple[ResultRow, ...] = ()
    message: str | None = None


def timed_out(limits: Limits) -> Execution:
    return Execution("timeout", message=f"Interrupted after {limits.timeout:g} s (--timeout).")


def out_of_memory(limits: Limits) -> Execution:
    message = f"Needs more than {limits.memory / 2**20:.0f} MB (--query-memory)."
    return Execution("memory_limit", message=message)
