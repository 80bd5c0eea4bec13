"""The running requests: their KV, their searches, and the step that advances them all."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from types import MappingProxyType

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from beamkit.engines.embedded.admission import Load, Ticket
from beamkit.engines.embedded.graphs import HostInputs, StepGraphs, uploaded
from beamkit.engines.embedded.prefill import PrefixCache, SourceReader, read_prompts
from beamkit.kernels.gathered import gathered_attention
from beamkit.models.attention import BeamAttention, Segment, StepInputs
from beamkit.models.decoder import Decoder
from beamkit.models.gathered import GatheredAttention
from beamkit.models.info import ModelInfo
from beamkit.models.kv import Ancestry, CellStore, SharedPrefix
from beamkit.search.step import BeamSearch
from beamkit.search.tables import grown
from beamkit.search.timing import untimed
from beamkit.search.transition import Fault, Readout
from beamkit.search.trellis import Trellis


@dataclass
class Running:
    ticket: Ticket
    trellis: Trellis
    prefix: SharedPrefix | None = None


def _forward(
    decoder: Decoder,
    own: CellStore,
    source: CellStore,
    inputs: StepInputs[Tensor],
    prefixes: Mapping[SharedPrefix, Sequence[int]] = MappingProxyType({}),
) -> Tensor:
    kind = GatheredAttention if gathered_attention.takes(own.layers[0]) else BeamAttention
    attention = kind(inputs, own, source, prefixes)
    return decoder.logits(inputs.rows[0], inputs.rows[1], attention)


class RunningBatch:
    """A request has the same slot in the search and in the KV storage."""

    def __init__(
        self,
        info: ModelInfo,
        decoder: Decoder,
        prefixes: PrefixCache,
        device: torch.device,
        dtype: torch.dtype,
        upcoming: Iterable[Ticket] = (),
    ):
        """`upcoming` is a live view of the requests that are next in line."""
        self._info, self._decoder, self._device, self._timer = info, decoder, device, decoder.timer
        self._search = BeamSearch(device, timer=decoder.timer)
        self._sources, self._upcoming = SourceReader(decoder, device), upcoming
        self._ancestry = Ancestry()
        self._own = CellStore(decoder, device, dtype)
        self._source = CellStore(decoder, device, dtype)
        self._prefixes = prefixes
        # No method of this object: a cycle would keep the KV alive after the batch is dropped.
        self._forward = partial(_forward, decoder, self._own, self._source)
        self._graphs = StepGraphs(self._forward, self._own, self._source, device)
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

    @property
    def live_beams(self) -> int:
        return int(self._alive[list(self.running)].sum())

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
            self._sources.read(self._source, sources, (ticket.source for ticket in self._upcoming))
            return
        segments = []
        for slot, running in entering:
            ticket = running.ticket
            if ticket.shared:
                running.prefix = self._prefixes.get(ticket.shared)
            layers = [layer[:, slot, :, : len(ticket.prompt)] for layer in self._own.layers]
            segments.append(Segment(ticket.prompt, running.prefix, layers))
        read_prompts(self._decoder, segments, self._device)

    def _inputs(self, slots: NDArray[np.int64], alive: NDArray[np.bool_]) -> HostInputs:
        """Give each live beam [R, K] its parent's cells and a new one, and describe the step."""
        span, beams, ancestry = int(slots[-1]) + 1, alive.shape[1], self._ancestry
        cell = ancestry.extend(slots, self._parent[slots, :beams], alive, self._position[slots])
        most = max(running.ticket.most_cells for running in self.running.values())
        self._own.fit(span, ancestry.cells, most)
        request, beam = np.nonzero(alive)
        slot, position, lengths = slots[request], self._position[:span], self._source_length[:span]
        return StepInputs(
            np.stack([self._token[slot, beam], position[slot], slot, beam, cell]),
            ancestry.visible[:span, :beams, : ancestry.cells],
            position[:, None] - ancestry.position[:span, : ancestry.cells],
            position,
            np.arange(lengths.max()) < lengths[:, None],
        )

    def _logits(self, inputs: HostInputs) -> Tensor:
        if self._entering:
            self._prefill(self._entering, len(inputs.position))
            self._entering = []
        prefixes: dict[SharedPrefix, list[int]] = {}
        for slot, running in self.running.items():
            if running.prefix:
                prefixes.setdefault(running.prefix, []).extend(
                    np.flatnonzero(inputs.rows[2] == slot)
                )
        # Who shares which prefix changes too often for a graph, and a timer cannot see into one.
        if prefixes or self._timer is not untimed:
            return self._forward(uploaded(inputs, self._device), prefixes)
        return self._graphs(inputs)

    @torch.inference_mode()
    def step(self) -> list[Running]:
        """Read the newcomers' prompts, advance every request, and return those that finished."""
        slots = np.array(sorted(self.running))
        beams = max(running.ticket.spec.beam_width for running in self.running.values())
        alive = self._alive[slots, :beams]
        with self._timer("kv upkeep"):
            inputs = self._inputs(slots, alive)
        with self._timer("model"):
            logits = self._logits(inputs)
        with self._timer("selection"):
            return self._follow(slots, self._search.step(slots, alive, logits).read())

    def _follow(self, slots: NDArray[np.int64], readout: Readout) -> list[Running]:
        beams = readout.alive.shape[1]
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
