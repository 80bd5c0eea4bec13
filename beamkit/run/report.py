"""What a job tells its user: notes, a progress bar and a closing summary, all on stderr."""

import contextlib
import dataclasses
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from rich.console import Console
from rich.progress import (
    BarColumn,
    MofNCompleteColumn,
    Progress,
    ProgressColumn,
    Task,
    TimeElapsedColumn,
    TimeRemainingColumn,
)
from rich.text import Text

from beamkit.data.results import Outcome
from beamkit.metrics.translation import Score

_ERRORS_SHOWN = 5
_ROWS_SHOWN = 5
_FLAGS = {
    "cut_off": "cut off at --max-tokens",
    "truncated": "with a truncated input",
}


@dataclass
class Summary:
    rows: int = 0
    errors: int = 0
    resumed_rows: int = 0
    load_seconds: float = 0.0
    decode_seconds: float = 0.0
    flags: Counter[str] = field(default_factory=Counter)
    scores: list[Score] = field(default_factory=list)
    # Rows are numbered from 1, like lines.
    first_errors: list[tuple[int, str]] = field(default_factory=list)
    first_flagged: dict[str, list[int]] = field(default_factory=dict)

    def count(self, outcome: Outcome) -> None:
        self.rows += 1
        self.flags.update(outcome.flags)
        for flag in outcome.flags:
            if self.flags[flag] <= _ROWS_SHOWN:
                self.first_flagged.setdefault(flag, []).append(self.rows)
        if outcome.error is not None:
            self.errors += 1
            if self.errors <= _ERRORS_SHOWN:
                self.first_errors.append((self.rows, outcome.error))

    def as_json(self) -> dict[str, Any]:
        values = {own.name: getattr(self, own.name) for own in dataclasses.fields(self)}
        return values | {"scores": [score._asdict() for score in self.scores]}


class _Rate(ProgressColumn):
    def render(self, task: Task) -> Text:
        speed = task.finished_speed or task.speed
        return Text("" if speed is None else f"{speed:.1f} rows/s")


class Reporter:
    """`quiet` leaves only failures, and scores that were asked for."""

    def __init__(self, quiet: bool):
        self._quiet = quiet
        self._console = Console(stderr=True, highlight=False, markup=False, soft_wrap=True)

    def note(self, message: str) -> None:
        if not self._quiet:
            self._console.print(message)

    @contextlib.contextmanager
    def progress(self, total: int | None, done: int = 0) -> Iterator[Callable[[], None]]:
        columns = (BarColumn(), MofNCompleteColumn(), _Rate(), TimeElapsedColumn(), "left")
        bar = Progress(
            *columns,
            TimeRemainingColumn(),
            console=self._console,
            disable=self._quiet,
            redirect_stdout=False,
            refresh_per_second=2,
            speed_estimate_period=120,
        )
        with bar:
            task = bar.add_task("rows", total=total, completed=done)
            yield lambda: bar.advance(task)

    def close(self, summary: Summary) -> None:
        self.note(f"{summary.rows} rows in {summary.decode_seconds:.1f} s.")
        for flag, count in summary.flags.items():
            rows = ", ".join(map(str, summary.first_flagged[flag]))
            self.note(f"{count} {_FLAGS[flag]}: row {rows}{', ...' * (count > _ROWS_SHOWN)}")
        for row, error in summary.first_errors:
            self._console.print(f"Row {row} failed: {error}")
        if summary.errors:
            self._console.print(f"{summary.errors} of {summary.rows} rows failed.")
        for score in summary.scores:
            self._console.print(str(score))
