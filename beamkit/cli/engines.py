"""Where a command gets its engine: a new one, or the one kept from the command before it."""

import contextlib
from collections.abc import Iterator
from contextvars import ContextVar
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from beamkit.engines.loader import Starter

# Typer calls commands with their options alone, so a sweep cannot hand them an argument.
_kept: ContextVar["Starter | None"] = ContextVar("kept", default=None)


def starter() -> "Starter":
    from beamkit.engines.loader import start_engine

    return _kept.get() or start_engine


@contextlib.contextmanager
def keeping_engine() -> Iterator[None]:
    """Commands that run inside load a model only when it, or its options, have changed."""
    from beamkit.engines.loader import KeptEngine

    with contextlib.closing(KeptEngine()) as kept:
        token = _kept.set(kept)
        try:
            yield
        finally:
            _kept.reset(token)
