"""The running requests: their KV, their searches, and the step that advances them all."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch

from beamkit.engines.embedded.admission import Load, Ticket
from beamkit.engines.embedded.prefill import PrefixCache, read_prompts, read_sources
from beamkit.models.attention import BeamAttention, Segment, StepLayout
from beamkit.models.decoder import Decoder
from beamkit.models.info import ModelInfo
from beamkit.models.kv import Ancestry, CellStore, SharedPrefix
from beamkit.search.step import BeamSearch
from beamkit.search.tables import grown, upload
from beamkit.search.transition import Fault
from beamkit.search.trellis import Trellis


@dataclass
class Running:
    ticket: Ticket
    trellis: Trellis
    prefix: SharedPrefix | None = None


class RunningBatch:
    """A request has the same slot in the search and in the KV storage."""

    def __init__(
        self,
        info: ModelInfo,
        decoder: Decoder,
        prefixes: PrefixCache,
        device: torch.device,
        dtype: torch.dtype,
    ):
        self._info, self._decoder, self._device = info, decoder, device
        self._search = BeamSearch(device)
        self._ancestry = Ancestry()
        self._own = CellStore(decoder, device, dtype)
        self._source = CellStore(decoder, device, dtype)
        self._prefixes = prefixes
        self.running: dict[int, Running] = {}
        self._entering: list[int] = []
        # By slot: what the next step computes.
        self._parent = np.zeros((0, 1), np.int64)
        self._token = np.zeros((0, 1), np.int64)
        self._alive = np.zeros((0, 1), bool)
        self._position = np.zeros(0, np.int64)
        self._source_length = np.zeros(0, np.int64)

    @property
    def kv_bytes(self) -> int:
        return self._own.bytes + self._source.bytes

    def load(self) -> Load:
        load = Load()
        for slot, running in self.running.items():
            load = load.plus(running.ticket, slot)
        return load

    @property
    def next_slot(self) -> int:
        return self._search.next_slot

    def add(self, ticket: Ticket) -> None:
        spec = ticket.spec
        slot = self._search.add(spec, self._info.guides.compile(spec) if spec.constraints else None)
        self.running[slot] = Running(ticket, Trellis(spec))
        self._entering.append(slot)
        shape = (slot + 1, spec.beam_width)
        self._parent, self._token = grown(self._parent, shape, 0), grown(self._token, shape, 0)
        self._alive = grown(self._alive, shape, False)
        self._position = grown(self._position, shape[:1], 0)
        self._source_length = grown(self._source_length, shape[:1], 0)
        self._parent[slot], self._token[slot] = 0, spec.prompt_ids[-1]
        self._alive[slot] = np.arange(self._alive.shape[1]) == 0
        self._position[slot] = len(spec.prompt_ids) - 1
        self._source_length[slot] = len(ticket.source)
        self._ancestry.start(slot, len(ticket.shared), len(ticket.prompt))

    def _prefill(self, slots: Sequence[int], span: int) -> None:
        entering = [(slot, self.running[slot]) for slot in slots]
        if self._info.is_encoder_decoder:
            self._source.fit(span, int(self._source_length.max()))
            sources = [(slot, running.ticket.source) for slot, running in entering]
            read_sources(self._decoder, self._source, sources)
            return
        segments = []
        for slot, running in entering:
            ticket = running.ticket
            if ticket.shared:
                running.prefix = self._prefixes.get(ticket.shared)
            layers = [layer[:, slot, :, : len(ticket.prompt)] for layer in self._own.layers]
            segments.append(Segment(ticket.prompt, running.prefix, layers))
        read_prompts(self._decoder, segments, self._device)

    @torch.inference_mode()
    def step(self) -> list[Running]:
        """Read the newcomers' prompts, advance every request, and return those that finished."""
        slots = np.array(sorted(self.running))
        span = int(slots[-1]) + 1
        beams = max(running.ticket.spec.beam_width for running in self.running.values())
        alive = self._alive[slots, :beams]
        cell = self._ancestry.extend(
            slots, self._parent[slots, :beams], alive, self._position[slots]
        )
        self._own.fit(span, self._ancestry.cells)
        if self._entering:
            self._prefill(self._entering, span)
            self._entering = []

        request, beam = np.nonzero(alive)
        slot = slots[request]
        prefixes = {at: running.prefix for at, running in self.running.items() if running.prefix}
        layout = StepLayout(
            slot, beam, cell, beams, self._position[:span], self._source_length[:span], prefixes
        )
        logits = self._decoder.logits(
            upload(self._token[slot, beam], self._device),
            upload(self._position[slot], self._device),
            BeamAttention(layout, self._ancestry, self._own, self._source),
        )
        readout = self._search.step(slots, alive, logits).read()

        self._parent[slots, :beams], self._token[slots, :beams] = readout.parents, readout.tokens
        self._alive[slots, :beams] = readout.alive
        self._position[slots] += 1
        finished = []
        for index, at in enumerate(slots.tolist()):
            record, trellis = readout.record(index), self.running[at].trellis
            trellis.append(record)
            if trellis.done:
                finished.append(self._release(at, record.fault))
        return finished

    def _release(self, slot: int, fault: Fault) -> Running:
        running = self.running.pop(slot)
        self._search.remove(slot)
        self._source_length[slot] = 0
        if fault == Fault.NOT_A_NUMBER:  # it would spread to the slot's next request
            self._own.wipe(slot)
            self._source.wipe(slot)
        return running
