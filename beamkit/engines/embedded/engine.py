"""Continuous batching: a request that finishes leaves at once, and the next takes its place."""

from collections.abc import Iterable, Iterator

import torch

from beamkit.engines.base import Engine, EngineSetup, hypothesis
from beamkit.engines.embedded.admission import Budget, Ticket, admission_order
from beamkit.engines.embedded.batch import Running, RunningBatch
from beamkit.engines.embedded.device import default_budget, default_rows, pick_device, pick_dtype
from beamkit.engines.embedded.prefill import PrefixCache
from beamkit.engines.options import EngineOptions
from beamkit.errors import RowError
from beamkit.models.decoder import Decoder
from beamkit.models.families import check_supported
from beamkit.models.info import ModelInfo
from beamkit.models.weights import load_decoder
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
        precision = str(dtype).removeprefix("torch.")
        super().__init__(info, EngineSetup("embedded", str(device), precision, options.lora))
        self._decoder, self._device, self._dtype = decoder, device, dtype
        self.prefixes = PrefixCache(decoder, device, dtype)
        cell = len(decoder.blocks) * 2 * decoder.kv_heads * decoder.head_size
        self.budget = Budget(
            bytes=options.memory_budget or default_budget(device),
            rows=options.max_rows or default_rows(device),
            cell_bytes=cell * dtype.itemsize,
            row_bytes=2 * info.vocab_size * torch.float32.itemsize,
        )

    @classmethod
    def start(cls, info: ModelInfo, options: EngineOptions) -> "EmbeddedEngine":
        check_supported(info)
        device = pick_device(options.device)
        dtype = pick_dtype(options.dtype, device, info)
        return cls(info, load_decoder(info, device, dtype, options.lora), device, dtype, options)

    def run(self, requests: Iterable[Request]) -> Iterator[Result]:
        budget = self.budget
        batch = RunningBatch(self.info, self._decoder, self.prefixes, self._device, self._dtype)
        queue = admission_order(self.info, requests, budget, budget.rows * _WINDOW_PER_ROW)
        waiting, changed = next(queue, None), True
        while waiting is not None or batch.running:
            if changed:
                load = batch.load()
                while waiting is not None:
                    if not isinstance(waiting, Ticket):
                        yield waiting
                    elif budget.admits(fuller := load.plus(waiting, batch.next_slot)):
                        batch.add(waiting)
                        load = fuller
                    else:
                        break
                    waiting = next(queue, None)
                spare = min(budget.bytes - budget.needs(load), budget.bytes // 4)
                self.prefixes.trim(load.shared, spare // budget.cell_bytes)
            finished = batch.step() if batch.running else []
            changed = bool(finished)
            yield from map(self._result, finished)

    def _result(self, running: Running) -> Result:
        ticket = running.ticket
        try:
            paths = running.trellis.best()
        except RowError as error:
            return Result(ticket.id, [], str(error))
        return Result(ticket.id, [hypothesis(self.info, ticket.spec, path) for path in paths])
