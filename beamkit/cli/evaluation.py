"""The commands that score, sweep and show results."""

from collections.abc import Callable

from beamkit.cli import score
from beamkit.cli.run import run
from beamkit.cli.show import show

COMMANDS: dict[str, Callable[..., None]] = {
    "score translation": score.translation,
    "score summary": score.summary,
    "score exact": score.exact,
    "run": run,
    "show": show,
}
