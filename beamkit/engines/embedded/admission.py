"""Which requests enter the batch next."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from beamkit.engines.embedded.budget import Budget, Demand, Load
from beamkit.engines.options import format_bytes
from beamkit.errors import BeamkitError, RowError
from beamkit.models.info import ModelInfo
from beamkit.models.settings import resolve
from beamkit.search.memory import history_length, row_cost
from beamkit.types import Request, Result, SearchSpec


@dataclass(frozen=True)
class Ticket:
    """A request as the batch takes it. The last prompt token is left for the first step."""

    id: int
    spec: SearchSpec
    source: tuple[int, ...] = ()
    shared: tuple[int, ...] = ()
    prompt: tuple[int, ...] = ()  # between the shared tokens and the last

    @cached_property
    def demand(self) -> Demand:
        spec = self.spec
        cells = len(self.prompt) + 1 + spec.beam_width * (spec.max_tokens - 1)
        costs = history_length(spec), *row_cost(spec, fuses=False)
        return Demand(spec.beam_width, cells, len(self.source), *costs)

    def joining(self, load: Load, slot: int = 0) -> Load:
        return load.plus(self.demand, self.shared, slot)


def ticket_for(info: ModelInfo, request: Request) -> Ticket:
    tokens, spec = resolve(info, request.prompt, request.params)
    if info.is_encoder_decoder:
        return Ticket(request.id, spec, source=tokens)
    cut = max(0, min(request.shared_tokens, len(tokens) - 1))
    return Ticket(request.id, spec, shared=tokens[:cut], prompt=tokens[cut:-1])


def _fitting(ticket: Ticket, budget: Budget) -> Ticket:
    if (needed := budget.least(ticket.joining(Load()))) > budget.bytes:
        raise RowError(
            f"This row may need {format_bytes(needed)}, and the memory budget is "
            f"{format_bytes(budget.bytes)}. Lower the beam width or max_tokens, or raise "
            "--memory-budget."
        )
    return ticket


class RowLimit:
    """The most rows in a step. It is lowered when memory runs out, and then comes back.

    A shortage may pass, but each try that fails wastes a batch, so the next is put off for longer.
    """

    def __init__(self, most: int):
        self.rows = self._most = most
        self._finished, self._patience = 0, 1

    def lower(self, rows: int) -> None:
        self.rows, self._finished, self._patience = rows, 0, 2 * self._patience

    def note_finished(self, requests: int) -> None:
        self._finished += requests
        if self._finished >= self._patience * self.rows:
            self.rows, self._finished = min(self._most, 2 * self.rows), 0


class Queue:
    """Requests, read `window` at a time and sorted longest first.

    Neighbours of like length waste little on padding, and the short ones fill the batch's end.
    """

    def __init__(
        self,
        info: ModelInfo,
        requests: Iterable[Request | None],
        budget: Budget,
        window: int,
        score: Callable[[Sequence[Request]], Iterator[Result]],
    ):
        self._info, self._budget, self._window, self._score = info, budget, window, score
        self._stream: Iterator[Request | None] | None = iter(requests)
        self.tickets: deque[Ticket] = deque()
        self.paused = False  # the last read ended because no request was waiting

    def __bool__(self) -> bool:
        return bool(self.tickets) or self._stream is not None

    def read(self) -> Iterator[Result]:
        """Read a window, yielding the requests that cannot run, and those that need no search."""
        tickets, given = [], []
        for count, request in enumerate(self._stream or (), 1):
            if request is None:
                self.paused = True
                break
            try:
                if request.targets is not None:
                    given.append(request)
                else:
                    tickets.append(_fitting(ticket_for(self._info, request), self._budget))
            except BeamkitError as error:
                yield Result(request.id, [], str(error))
            if count == self._window:
                break
        else:
            self._stream = None
        tickets.sort(key=lambda t: (t.shared, -t.spec.beam_width, -len(t.source) - len(t.prompt)))
        self.tickets += tickets
        if given:
            yield from self._score(given)
