"""The most memory that a set of requests can take beside the weights, and whether it fits."""

import dataclasses
from dataclasses import dataclass
from typing import NamedTuple

import torch

from beamkit.kernels.gate import is_accelerator
from beamkit.models.info import ModelInfo
from beamkit.models.kv import cell_bytes, with_slack
from beamkit.models.network import Network
from beamkit.search import memory

Tokens = tuple[int, ...]


class Demand(NamedTuple):
    """The worst case of one request. That of several is the largest of each field."""

    beams: int = 0
    cells: int = 0
    source: int = 0
    history: int = 0
    per_logit: int = 0  # this and the next are `search.memory.row_cost`
    besides: int = 0


@dataclass(frozen=True)
class Load:
    """The worst case of a set of requests. Their rows of cells are all as long as the longest."""

    slots: int = 0
    rows: int = 0
    most: Demand = dataclasses.field(default_factory=Demand)
    shared: frozenset[Tokens] = frozenset()

    def plus(self, demand: Demand, shared: Tokens, slot: int) -> "Load":
        return Load(
            max(self.slots, slot + 1),
            self.rows + demand.beams,
            Demand(*map(max, self.most, demand)),
            self.shared | {shared} if shared else self.shared,
        )

    @property
    def stored_slots(self) -> int:
        """Rounded up by at most an eighth, since each change moves the storage."""
        unit = 1 << max(0, self.slots.bit_length() - 4)
        return -(-self.slots // unit) * unit

    @property
    def text_cells(self) -> int:
        return with_slack(self.most.cells)

    @property
    def source_cells(self) -> int:
        return self.most.source and with_slack(self.most.source)

    @property
    def shared_cells(self) -> int:
        return sum(map(len, self.shared))


@dataclass(frozen=True)
class Budget:
    bytes: int
    rows: int
    cell_bytes: int
    layers: int
    vocab: int
    itemsize: int
    token_bytes: int  # one token's activations, at their peak within a layer
    pair_bytes: int  # an encoder's scores, for each pair of tokens in a source
    most_pass_tokens: int  # past this, a pass over prompts gains no more speed

    @staticmethod
    def of(
        info: ModelInfo,
        decoder: Network,
        device: torch.device,
        dtype: torch.dtype,
        size: int,
        rows: int,
    ) -> "Budget":
        layers = decoder.attentions
        width = max(info.facts.width, *(heads.query_count * heads.size for heads in layers))
        inner = info.facts.inner_width or 4 * width
        return Budget(
            bytes=size,
            rows=rows,
            cell_bytes=cell_bytes(decoder, dtype),
            layers=len(layers),
            vocab=info.vocab_size,
            itemsize=dtype.itemsize,
            # Some activation functions are several operations, and norms work in float32.
            token_bytes=(6 * inner + 12 * width) * dtype.itemsize + 3 * width * 4,
            pair_bytes=3 * max(heads.query_count for heads in layers) * 4,
            most_pass_tokens=8192 if is_accelerator(device) else 1024,
        )

    @property
    def pass_tokens(self) -> int:
        """Tokens that are read in one pass: an eighth of the budget at most."""
        return max(16, min(self.most_pass_tokens, self.bytes // 8 // self.token_bytes))

    @property
    def pass_bytes(self) -> int:
        return self.pass_tokens * self.token_bytes

    def encoding(self, sources: int, length: int) -> int:
        return sources * length * (self.token_bytes + length * self.pair_bytes)

    def stored(self, load: Load) -> int:
        cells = load.stored_slots * (load.text_cells + load.source_cells) + load.shared_cells
        return cells * self.cell_bytes

    def least(self, load: Load) -> int:
        """KV and logits. A request for which there is less cannot run at all."""
        return self.stored(load) + load.rows * self.vocab * 2 * 4

    def selection(self, load: Load) -> int:
        """Enough for all rows at once on the fused kernel, and for any one request."""
        most = load.most
        plain = load.rows * (memory.FUSED * self.vocab + memory.PLAIN_BESIDES)
        return max(plain, most.beams * (most.per_logit * self.vocab + most.besides))

    def replayed(self, rows: int) -> int:
        """What the graphs of a step hold on to."""
        return rows * (self.token_bytes + memory.PLAIN_BESIDES)

    def needs(self, load: Load) -> int:
        stored, reading = self.stored(load), self.pass_bytes
        step = load.rows * (self.token_bytes + self.vocab * self.itemsize) + self.selection(load)
        # These take turns: a layer's KV as it moves, a pass over prompts or sources, and a step.
        passing = max(stored // self.layers, reading, self.encoding(1, load.most.source), step)
        waiting = reading // 4 if load.most.source else 0  # sources that are encoded ahead
        history = memory.history_bytes(load.rows, load.most.history)
        return stored + self.replayed(load.rows) + history + waiting + passing

    def admits(self, load: Load) -> bool:
        if load.slots == 1:
            return self.least(load) <= self.bytes
        # A step's tables pad every slot to the widest beam, so that too is kept within bounds.
        tidy = load.rows <= self.rows and load.slots * load.most.beams <= 4 * self.rows
        return tidy and self.needs(load) <= self.bytes
