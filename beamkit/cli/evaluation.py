"""The commands that score, sweep and show results."""

from collections.abc import Callable

COMMANDS: dict[str, Callable[..., None]] = {}
