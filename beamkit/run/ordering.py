"""Putting outcomes, which arrive in any order, back beside their input rows."""

from collections import deque
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from beamkit.data.results import Outcome
from beamkit.data.source import Chunk, Row, Source, as_rows
from beamkit.tasks.base import select


@dataclass
class _Open:
    first: int
    chunk: Chunk
    outcomes: dict[int, Outcome] = field(default_factory=dict)


class Ordering:
    """Holds only the chunks from the oldest unfinished row to the newest row read."""

    def __init__(self, source: Source, columns: Mapping[str, str]):
        self._chunks, self._columns = source.chunks(), columns
        self._open: deque[_Open] = deque()
        self._read = 0

    def _read_chunk(self) -> _Open | None:
        if (chunk := next(self._chunks, None)) is None:
            return None
        self._open.append(_Open(self._read, chunk))
        self._read += len(chunk)
        return self._open[-1]

    def rows(self) -> Iterator[tuple[int, Row]]:
        """The task's fields of each row that has no outcome yet."""
        begun = deque(self._open)
        while held := (begun.popleft() if begun else self._read_chunk()):
            for index, row in enumerate(as_rows(held.chunk), held.first):
                if index not in held.outcomes:
                    yield index, select(row, self._columns)

    def put(self, index: int, outcome: Outcome) -> Iterator[tuple[Chunk, list[Outcome]]]:
        """Record an outcome, and yield the chunks that it completes, in order."""
        while index >= self._read and self._read_chunk():
            pass
        next(held for held in reversed(self._open) if held.first <= index).outcomes[index] = outcome
        while self._open and len(self._open[0].outcomes) == len(self._open[0].chunk):
            held = self._open.popleft()
            yield held.chunk, [outcome for _, outcome in sorted(held.outcomes.items())]
