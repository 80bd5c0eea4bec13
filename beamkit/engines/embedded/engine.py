"""Continuous batching: a request that finishes leaves at once, and the next takes its place."""

import dataclasses
import threading
import warnings
from collections.abc import Iterable, Iterator, Sequence

import torch

from beamkit.engines.base import Engine, EngineSetup, hypothesis
from beamkit.engines.embedded import lanes
from beamkit.engines.embedded.admission import Budget, Queue, Ticket
from beamkit.engines.embedded.batch import Running, RunningBatch
from beamkit.engines.embedded.device import (
    default_budget,
    default_rows,
    is_out_of_memory,
    pick_device,
    pick_dtype,
    prepare_kernels,
)
from beamkit.engines.embedded.prefill import PrefixCache
from beamkit.engines.options import EngineOptions
from beamkit.errors import RowError
from beamkit.models.decoder import Decoder
from beamkit.models.families import check_supported
from beamkit.models.info import ModelInfo
from beamkit.models.int8 import check_available
from beamkit.models.weights import approximated, load_decoder
from beamkit.search.timing import Timer, untimed
from beamkit.types import Request, Result

# Requests sorted together, for each row of the batch: at width 4, sixteen batches' worth.
_WINDOW_PER_ROW = 4


class EmbeddedEngine(Engine):
    def __init__(
        self,
        info: ModelInfo,
        decoder: Decoder,
        device: torch.device,
        dtype: torch.dtype,
        options: EngineOptions,
    ):
        precision = options.dtype or str(dtype).removeprefix("torch.")
        setup = EngineSetup("embedded", str(device), precision, options.lora, options.screen)
        super().__init__(info, setup)
        self._decoder, self.device, self._dtype = decoder, device, dtype
        self.prefixes = PrefixCache(decoder, device, dtype)
        self._lanes = lanes.Lanes()
        cell = len(decoder.blocks) * 2 * decoder.kv_heads * decoder.head_size
        self.budget = Budget(
            bytes=options.memory_budget or default_budget(device),
            rows=options.max_rows or default_rows(device, precision),
            cell_bytes=cell * dtype.itemsize,
            row_bytes=2 * info.vocab_size * torch.float32.itemsize,
        )

    @classmethod
    def start(cls, info: ModelInfo, options: EngineOptions) -> "EmbeddedEngine":
        check_supported(info)
        device = pick_device(options.device)
        dtype = pick_dtype(options.dtype, device, info)
        if options.lossy:
            check_available(device)
        decoder = load_decoder(info, device, dtype, options.lora)
        decoder = approximated(decoder, options.dtype == "int8", options.screen)
        prepare_kernels(device, dtype, decoder.head_size)
        return cls(info, decoder, device, dtype, options)

    def run(self, requests: Iterable[Request | None]) -> Iterator[Result]:
        queue = Queue(self.info, requests, self.budget, self.budget.rows * _WINDOW_PER_ROW)
        while queue and self.device.type == "cpu":
            yield from queue.read()
            if queue.paused or not lanes.pay(queue.tickets, self.budget):
                break
            self.prefixes.trim((), 0)
            yield from self._lanes.run(self._lane, list(queue.tickets))
            queue.tickets.clear()
        yield from self._loop(queue, 1, threading.Event())

    def _lane(self, tickets: Sequence[Ticket], stop: threading.Event) -> Iterator[Result]:
        queue = Queue(self.info, (), self.budget, 0)
        queue.tickets += tickets
        return self._loop(queue, lanes.LANES, stop)

    def _loop(self, queue: Queue, sharers: int, stop: threading.Event) -> Iterator[Result]:
        """`sharers` is how many such loops divide the memory budget."""
        batch, has_room = self.new_batch(upcoming=queue.tickets), True
        while (queue or batch.running) and not stop.is_set():
            if has_room:
                yield from self._fill(batch, queue, sharers)
            try:
                finished = batch.step() if batch.running else []
            except (RuntimeError, MemoryError) as error:
                if not is_out_of_memory(error):
                    raise
            else:
                has_room = bool(finished) or (bool(queue) and not queue.tickets)
                yield from map(self._result, finished)
                continue
            # Outside the handler, where the traceback no longer holds the failed step's tensors.
            tickets = [running.ticket for running in batch.running.values()]
            batch, has_room = self.new_batch(upcoming=queue.tickets), True
            yield from self._shrink(tickets, queue)

    def new_batch(self, timer: Timer = untimed, upcoming: Iterable[Ticket] = ()) -> RunningBatch:
        decoder = dataclasses.replace(self._decoder, timer=timer)
        return RunningBatch(self.info, decoder, self.prefixes, self.device, self._dtype, upcoming)

    def _fill(self, batch: RunningBatch, queue: Queue, sharers: int) -> Iterator[Result]:
        budget = dataclasses.replace(self.budget, bytes=self.budget.bytes // sharers)
        load = batch.load()
        while queue.tickets or (queue and not queue.paused):
            if not queue.tickets:
                yield from queue.read()
            elif budget.admits(fuller := load.plus(queue.tickets[0], batch.next_slot)):
                batch.add(queue.tickets.popleft())
                load = fuller
            else:
                break
        queue.paused = False
        spare = min(budget.bytes - budget.needs(load), budget.bytes // 4)
        self.prefixes.trim(load.shared, spare // budget.cell_bytes)

    def _shrink(self, tickets: Sequence[Ticket], queue: Queue) -> Iterator[Result]:
        """Start the requests again, half as many at a time. One that fails alone is given up."""
        self.prefixes.trim((), 0)
        if len(tickets) == 1:
            advice = "Lower the beam width or max_tokens, or shorten the row."
            yield Result(tickets[0].id, [], f"Out of memory, with this row alone. {advice}")
            return
        rows = sum(ticket.spec.beam_width for ticket in tickets) // 2
        self.budget = dataclasses.replace(self.budget, rows=rows)
        queue.tickets.extendleft(reversed(tickets))
        warnings.warn(f"Out of memory. Going on with at most {rows} beams a step.", stacklevel=2)

    def _result(self, running: Running) -> Result:
        ticket = running.ticket
        try:
            paths = running.trellis.best()
        except RowError as error:
            return Result(ticket.id, [], str(error))
        return Result(ticket.id, [hypothesis(self.info, ticket.spec, path) for path in paths])
