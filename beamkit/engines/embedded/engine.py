"""Continuous batching: a request that finishes leaves at once, and others take its place."""

import dataclasses
import threading
import warnings
from collections.abc import Iterable, Iterator, Sequence

import torch

from beamkit.engines.base import Engine, EngineSetup, hypothesis
from beamkit.engines.embedded import lanes
from beamkit.engines.embedded.admission import Queue, RowLimit, Ticket
from beamkit.engines.embedded.batch import Running, RunningBatch
from beamkit.engines.embedded.budget import Budget
from beamkit.engines.embedded.device import (
    default_budget,
    default_rows,
    is_out_of_memory,
)
from beamkit.engines.embedded.prefixes import PrefixCache
from beamkit.engines.embedded.scorer import Scorer
from beamkit.engines.embedded.shortlist import Shortlists, why_no_shortlist
from beamkit.engines.options import EngineOptions, dtype_name
from beamkit.engines.pacing import wave_is_due
from beamkit.errors import RowError
from beamkit.kernels.gate import is_accelerator
from beamkit.models.info import ModelInfo
from beamkit.models.network import Network
from beamkit.params import BeamParams
from beamkit.search.timing import Timer, untimed
from beamkit.types import Request, Result, SearchSpec

# Requests sorted together, for each row of the batch: at width 4, sixteen batches' worth.
_WINDOW_PER_ROW = 4


class EmbeddedEngine(Engine):
    shortlists: Shortlists | None = None
    can_score = True

    def __init__(
        self,
        info: ModelInfo,
        decoder: Network,
        device: torch.device,
        dtype: torch.dtype,
        options: EngineOptions,
    ):
        precision = options.dtype or dtype_name(dtype)
        setup = EngineSetup("embedded", str(device), precision, options.lora, options.screen)
        super().__init__(info, setup)
        self._decoder, self.device, self._dtype = decoder, device, dtype
        self.prefixes = PrefixCache(decoder, device, dtype)
        self._lanes = lanes.Lanes()
        size = options.memory_budget or default_budget(device)
        rows = options.max_rows or default_rows(device, precision)
        self.budget = Budget.of(info, decoder, device, dtype, size, rows)

    def check(self, params: BeamParams) -> SearchSpec:
        spec = super().check(params)
        if self.shortlists and (reason := why_no_shortlist(spec, self.shortlists.count)):
            warnings.warn(f"The shortlist is not used for searches with {reason}.", stacklevel=2)
        return spec

    def run(self, requests: Iterable[Request | None]) -> Iterator[Result]:
        window = self.budget.rows * _WINDOW_PER_ROW
        queue = Queue(self.info, requests, self.budget, window, self._score)
        while queue and not is_accelerator(self.device):
            yield from queue.read()
            if queue.paused or not lanes.are_worthwhile(queue.tickets, self.budget):
                break
            self.prefixes.clear()
            yield from self._lanes.run(self._lane, list(queue.tickets))
            queue.tickets.clear()
        yield from self._loop(queue, self.budget, threading.Event())

    def _score(self, requests: Sequence[Request]) -> Iterator[Result]:
        return Scorer(self.info, self._decoder, self.device, self._dtype, self.budget).run(requests)

    def _lane(self, tickets: Sequence[Ticket], stop: threading.Event) -> Iterator[Result]:
        budget = dataclasses.replace(self.budget, bytes=self.budget.bytes // lanes.LANES)
        queue = Queue(self.info, (), budget, 0, self._score)
        queue.tickets += tickets
        return self._loop(queue, budget, stop)

    def _loop(self, queue: Queue, budget: Budget, stop: threading.Event) -> Iterator[Result]:
        batch, limit = self.new_batch(untimed, queue.tickets, budget), RowLimit(budget.rows)
        freed = steps = 0  # since requests last entered
        while (queue or batch.running) and not stop.is_set():
            if self._may_enter(batch, queue, freed, steps):
                yield from _fill(batch, queue, dataclasses.replace(budget, rows=limit.rows))
                freed = steps = 0
            try:
                finished = batch.step() if batch.running else []
            except (RuntimeError, MemoryError) as error:
                if not is_out_of_memory(error):
                    raise
            else:
                freed, steps = freed + len(finished), steps + 1
                limit.note_finished(len(finished))
                yield from map(self._result, finished)
                continue
            # Outside the handler, where the traceback no longer holds the failed step's tensors.
            tickets = [running.ticket for running in batch.running.values()]
            batch = self.new_batch(untimed, queue.tickets, budget)
            self.prefixes.clear()
            yield from _start_again(tickets, queue, limit)

    def _may_enter(self, batch: RunningBatch, queue: Queue, freed: int, steps: int) -> bool:
        if not (batch.running and queue.tickets):
            return bool(queue)
        paced = is_accelerator(self.device)
        return bool(freed) and (not paced or wave_is_due(freed, len(batch.running), steps))

    def new_batch(
        self, timer: Timer = untimed, upcoming: Iterable[Ticket] = (), budget: Budget | None = None
    ) -> RunningBatch:
        head_for = self.shortlists.head_for if self.shortlists else None
        decoder, budget = self._decoder.timed(timer), budget or self.budget
        return RunningBatch(
            self.info, decoder, self.prefixes, self.device, self._dtype, budget, upcoming, head_for
        )

    def _result(self, running: Running) -> Result:
        ticket = running.ticket
        try:
            paths = running.trellis.best()
        except RowError as error:
            return Result(ticket.id, [], str(error))
        return Result(ticket.id, [hypothesis(self.info, ticket.spec, path) for path in paths])


def _fill(batch: RunningBatch, queue: Queue, budget: Budget) -> Iterator[Result]:
    load = batch.load()
    while queue.tickets or (queue and not queue.paused):
        if not queue.tickets:
            yield from queue.read()
        elif budget.admits(fuller := queue.tickets[0].joining(load, batch.next_slot)):
            batch.add(queue.tickets.popleft())
            load = fuller
        else:
            break
    queue.paused = False


def _start_again(tickets: Sequence[Ticket], queue: Queue, limit: RowLimit) -> Iterator[Result]:
    """Half as many at a time. A request that runs out of memory alone is given up."""
    if len(tickets) == 1:
        advice = "Lower the beam width or max_tokens, or shorten the row."
        yield Result(tickets[0].id, [], f"Out of memory, with this row alone. {advice}")
        return
    limit.lower(sum(ticket.spec.beam_width for ticket in tickets) // 2)
    queue.tickets.extendleft(reversed(tickets))
    warnings.warn(f"Out of memory. Going on with {limit.rows} beams a step for now.", stacklevel=2)
