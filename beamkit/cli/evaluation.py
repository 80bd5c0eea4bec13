"""The commands that score, sweep and show results."""

from collections.abc import Callable

from beamkit.cli.show import show

COMMANDS: dict[str, Callable[..., None]] = {"show": show}
