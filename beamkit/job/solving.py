"""Many rows' work through one engine at once."""

import dataclasses
import itertools
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from queue import SimpleQueue
from typing import NamedTuple

from cachetools import LRUCache

from beamkit.engines.base import Engine
from beamkit.errors import RowError
from beamkit.formats.columns import Row
from beamkit.formats.results import Outcome
from beamkit.tasks.solver import Search, Solver, Solving
from beamkit.types import Request, Result

# Rows and searches that wait without giving the engine work. At this many, reading pauses.
_MOST_IDLE = 4096
# How many tokens of past searches are kept, so that a repeated search is not run again.
_REMEMBERED_TOKENS = 500_000


class Pending(NamedTuple):
    """A row to solve. `known` holds the results that an interrupted run got for it."""

    row: int
    fields: Row
    known: Mapping[str, Result] = {}


class Finished(NamedTuple):
    row: int
    outcome: Outcome


class Searched(NamedTuple):
    """One result of a row that needs more: a long row must not lose all in a crash."""

    row: int
    key: str
    result: Result


Event = Finished | Searched


@dataclass
class _Work:
    pending: Pending
    solving: Solving
    rounds: int = 0
    keys: Sequence[str] = ()
    results: dict[str, Result] = field(default_factory=dict)
    approximate: bool = False


def _size(searched: tuple[Search, Result]) -> int:
    search, result = searched
    overhead = 16  # of the objects around the tokens
    return len(search.prompt) + sum(len(one.token_ids) + overhead for one in result.hypotheses)


class _Scheduler:
    def __init__(self, solver: Solver, rows: Iterable[Pending]):
        self._solver, self._rows = solver, iter(rows)
        self._ids = itertools.count()
        self._memory: LRUCache[Search, tuple[Search, Result]] = LRUCache(_REMEMBERED_TOKENS, _size)
        self._searches: dict[int, Search] = {}
        self._waiting: dict[Search, list[tuple[_Work, str]]] = {}
        self._repeats = 0  # those that wait for a search that another has asked for
        self.paused = 0  # rows that wait for a future
        self._resumed: SimpleQueue[_Work] = SimpleQueue()
        self.queue: deque[Request] = deque()
        self.ready: deque[Event] = deque()
        self.exhausted = False

    def _ask(self, work: _Work, key: str, search: Search) -> None:
        _, remembered = self._memory.get(search, (search, None))
        if result := work.pending.known.get(key) or remembered:
            work.results[key] = result
        elif waiting := self._waiting.get(search):
            waiting.append((work, key))
            self._repeats += 1
        else:
            self.queue.append(request := Request(next(self._ids), *search))
            self._searches[request.id], self._waiting[search] = search, [(work, key)]

    def _advance(self, work: _Work) -> bool:
        """Go on until the row has to wait for the engine. True if it is finished."""
        while len(work.results) == len(work.keys):
            results = [work.results[key] for key in work.keys]
            work.approximate |= any(result.approximate for result in results)
            try:
                searches = work.solving.send(results) if work.rounds else next(work.solving)
            except StopIteration as stop:
                flags = (*stop.value.flags, *["approximate"] * work.approximate)
                outcome = dataclasses.replace(stop.value, flags=tuple(dict.fromkeys(flags)))
            except RowError as error:
                outcome = Outcome(None, error=str(error))
            else:
                if isinstance(searches, Future):
                    self.paused += 1
                    searches.add_done_callback(lambda _: self._resumed.put(work))
                    return False
                work.rounds, work.results = work.rounds + 1, {}
                # Unlike a string's, the hash of a tuple of integers is the same in every process.
                work.keys = [
                    f"{work.rounds}.{at}.{hash(search.prompt):x}"
                    for at, search in enumerate(searches)
                ]
                for key, search in zip(work.keys, searches, strict=True):
                    self._ask(work, key, search)
                continue
            self.ready.append(Finished(work.pending.row, outcome))
            return True
        return False

    def resume(self, wait: bool = False) -> None:
        """Go on with the rows whose futures are done."""
        while self.paused and (wait or not self._resumed.empty()):
            self.paused, wait = self.paused - 1, False
            self._advance(self._resumed.get())

    def _idle(self) -> int:
        return len(self.ready) + self._repeats + self.paused

    def requests(self) -> Iterator[Request]:
        while self.queue or not (self.exhausted or self._idle() >= _MOST_IDLE):
            if self.queue:
                yield self.queue.popleft()
            elif (pending := next(self._rows, None)) is not None:
                self._advance(_Work(pending, self._solver.solve(pending.fields)))
            else:
                self.exhausted = True

    def receive(self, result: Result) -> None:
        search = self._searches.pop(result.id)
        if result.error is None and _size((search, result)) <= _REMEMBERED_TOKENS:
            self._memory[search] = search, result
        waiting = self._waiting.pop(search)
        self._repeats -= len(waiting) - 1
        for work, key in waiting:
            work.results[key] = result
            if not self._advance(work) and result.error is None:
                self.ready.append(Searched(work.pending.row, key, result))

    def drain(self) -> Iterator[Event]:
        while self.ready:
            yield self.ready.popleft()


def solve_rows(engine: Engine, solver: Solver, rows: Iterable[Pending]) -> Iterator[Event]:
    """Yield each row as it finishes. A search that several rows want is run once."""
    scheduler = _Scheduler(solver, rows)
    # A row may ask for another search after the engine has seen the end of its requests.
    while scheduler.queue or scheduler.paused or not scheduler.exhausted:
        for result in engine.run(scheduler.requests()):
            scheduler.receive(result)
            scheduler.resume()
            yield from scheduler.drain()
        yield from scheduler.drain()
        scheduler.resume(wait=not scheduler.queue)
        yield from scheduler.drain()
