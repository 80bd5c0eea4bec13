"""Many rows' work through one engine at once."""

import itertools
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from beamkit.data.results import Outcome
from beamkit.data.source import Row
from beamkit.engines.base import Engine
from beamkit.errors import RowError
from beamkit.tasks.base import Solver, Solving
from beamkit.types import Request, Result

# Rows that needed no search and wait to be handed on. At this many, reading pauses.
_MOST_READY = 4096


@dataclass
class _Work:
    index: int
    solving: Solving
    wanted: Sequence[int] = ()
    results: dict[int, Result] = field(default_factory=dict)


class _Driver:
    def __init__(self, solver: Solver, rows: Iterable[tuple[int, Row]]):
        self._solver, self._rows = solver, iter(rows)
        self._ids = itertools.count()
        self._asking: dict[int, _Work] = {}
        self.queue: deque[Request] = deque()
        self.ready: deque[tuple[int, Outcome]] = deque()
        self.exhausted = False

    def _advance(self, work: _Work, results: Sequence[Result] | None) -> None:
        try:
            searches = next(work.solving) if results is None else work.solving.send(results)
        except StopIteration as stop:
            self.ready.append((work.index, stop.value))
        except RowError as error:
            self.ready.append((work.index, Outcome(None, error=str(error))))
        else:
            requests = [Request(next(self._ids), *search) for search in searches]
            work.wanted, work.results = [request.id for request in requests], {}
            self._asking.update(dict.fromkeys(work.wanted, work))
            self.queue += requests

    def requests(self) -> Iterator[Request]:
        while self.queue or not (self.exhausted or len(self.ready) >= _MOST_READY):
            if self.queue:
                yield self.queue.popleft()
            elif (item := next(self._rows, None)) is not None:
                self._advance(_Work(item[0], self._solver.solve(item[1])), None)
            else:
                self.exhausted = True

    def receive(self, result: Result) -> None:
        work = self._asking.pop(result.id)
        work.results[result.id] = result
        if len(work.results) == len(work.wanted):
            self._advance(work, [work.results[id] for id in work.wanted])

    def drain(self) -> Iterator[tuple[int, Outcome]]:
        while self.ready:
            yield self.ready.popleft()


def solve_rows(
    engine: Engine, solver: Solver, rows: Iterable[tuple[int, Row]]
) -> Iterator[tuple[int, Outcome]]:
    """Yield each (index, outcome) as its row finishes."""
    driver = _Driver(solver, rows)
    # A row may ask for another search after the engine has seen the end of its requests.
    while driver.queue or not driver.exhausted:
        for result in engine.run(driver.requests()):
            driver.receive(result)
            yield from driver.drain()
        yield from driver.drain()
