"""Scoring a translation job against its reference as the rows go by."""

import itertools
from collections.abc import Sequence
from pathlib import Path

from beamkit.data.lines import read_lines
from beamkit.data.results import Outcome
from beamkit.data.writers import one_line
from beamkit.errors import DataError
from beamkit.metrics.translation import CorpusScores, Score


class ReferenceScorer:
    """A failed row counts as an empty translation."""

    def __init__(self, path: Path, language: str, rows: int | None, limit: int | None):
        self._path = path
        # Read twice if it can be, to count its lines first; a pipe has to be held in memory.
        held = None if path.is_file() else list(itertools.islice(read_lines(str(path)), limit))
        self._total = sum(1 for _ in itertools.islice(held or read_lines(str(path)), limit))
        self._lines = iter(held) if held is not None else read_lines(str(path))
        self._scores, self._seen = CorpusScores(language), 0
        if rows is not None:
            self._check(rows)

    def _check(self, rows: int) -> None:
        if rows != self._total:
            raise DataError(
                f"The reference {self._path} has {self._total} lines, and the input has {rows} "
                "rows. They must match line for line."
            )

    def add(self, outcomes: Sequence[Outcome]) -> None:
        self._seen += len(outcomes)
        references = list(itertools.islice(self._lines, len(outcomes)))
        if len(references) == len(outcomes):
            self._scores.add(
                [one_line(outcome.prediction or "") for outcome in outcomes], references
            )

    def scores(self) -> list[Score]:
        self._check(self._seen)
        return self._scores.scores()
