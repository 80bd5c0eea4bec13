"""The commands for serving and for checking an installation."""

from collections.abc import Callable

COMMANDS: dict[str, Callable[..., None]] = {}
