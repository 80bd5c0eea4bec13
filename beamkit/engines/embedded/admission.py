"""Which requests enter the batch next, and whether they fit."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from beamkit.engines.options import format_bytes
from beamkit.errors import BeamkitError, RowError
from beamkit.models.info import ModelInfo
from beamkit.models.kv import with_slack
from beamkit.models.settings import resolve
from beamkit.types import Request, Result, SearchSpec


@dataclass(frozen=True)
class Ticket:
    """A request as the batch takes it. The last prompt token is left for the first step."""

    id: int
    spec: SearchSpec
    source: tuple[int, ...] = ()
    shared: tuple[int, ...] = ()
    prompt: tuple[int, ...] = ()  # between the shared tokens and the last

    @property
    def most_cells(self) -> int:
        return len(self.prompt) + 1 + self.spec.beam_width * (self.spec.max_tokens - 1)


@dataclass(frozen=True)
class Load:
    """The worst case of a set of requests. Their rows of cells are all as long as the longest."""

    slots: int = 0
    rows: int = 0
    beams: int = 0
    cells: int = 0
    source: int = 0
    shared: frozenset[tuple[int, ...]] = field(default_factory=frozenset)

    def plus(self, ticket: Ticket, slot: int) -> "Load":
        return Load(
            max(self.slots, slot + 1),
            self.rows + ticket.spec.beam_width,
            max(self.beams, ticket.spec.beam_width),
            max(self.cells, ticket.most_cells),
            max(self.source, len(ticket.source)),
            self.shared | {ticket.shared} if ticket.shared else self.shared,
        )


@dataclass(frozen=True)
class Budget:
    bytes: int
    rows: int
    cell_bytes: int  # one token's keys and values, in all layers
    row_bytes: int  # one row of logits, and its working copy

    def needs(self, load: Load) -> int:
        cells = with_slack(load.cells) + (with_slack(load.source) if load.source else 0)
        stored = load.slots * cells + sum(map(len, load.shared))
        return stored * self.cell_bytes + load.rows * self.row_bytes

    def admits(self, load: Load) -> bool:
        # Attention pads every slot to the widest beam, so that too is kept within bounds.
        tidy = load.rows <= self.rows and load.slots * load.beams <= 4 * self.rows
        return (tidy or load.slots == 1) and self.needs(load) <= self.bytes


def ticket_for(info: ModelInfo, request: Request) -> Ticket:
    tokens, spec = resolve(info, request.prompt, request.params)
    if info.is_encoder_decoder:
        return Ticket(request.id, spec, source=tokens)
    cut = max(0, min(request.shared_tokens, len(tokens) - 1))
    return Ticket(request.id, spec, shared=tokens[:cut], prompt=tokens[cut:-1])


def _fitting(ticket: Ticket, budget: Budget) -> Ticket:
    if (needed := budget.needs(Load().plus(ticket, 0))) > budget.bytes:
        raise RowError(
            f"This row may need {format_bytes(needed)}, and the memory budget is "
            f"{format_bytes(budget.bytes)}. Lower the beam width or max_tokens, or raise "
            "--memory-budget."
        )
    return ticket


class Queue:
    """Requests, read `window` at a time and sorted longest first.

    Neighbours of like length waste little on padding, and the short ones fill the batch's end.
    """

    def __init__(
        self, info: ModelInfo, requests: Iterable[Request | None], budget: Budget, window: int
    ):
        self._info, self._budget, self._window = info, budget, window
        self._stream: Iterator[Request | None] | None = iter(requests)
        self.tickets: deque[Ticket] = deque()
        self.paused = False  # the last read ended because no request was waiting

    def __bool__(self) -> bool:
        return bool(self.tickets) or self._stream is not None

    def read(self) -> Iterator[Result]:
        """Read a window, yielding the requests that cannot run."""
        tickets = []
        for count, request in enumerate(self._stream or (), 1):
            if request is None:
                self.paused = True
                break
            try:
                tickets.append(_fitting(ticket_for(self._info, request), self._budget))
            except BeamkitError as error:
                yield Result(request.id, [], str(error))
            if count == self._window:
                break
        else:
            self._stream = None
        tickets.sort(key=lambda t: (t.shared, -t.spec.beam_width, -len(t.source) - len(t.prompt)))
        self.tickets += tickets
