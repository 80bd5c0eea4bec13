"""The text-to-SQL commands."""

from collections.abc import Callable

COMMANDS: dict[str, Callable[..., None]] = {}
