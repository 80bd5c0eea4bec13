"""Running the encoder, and storing every layer's cross-attention KV."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from beamkit.backends.budget import Budget
from beamkit.backends.encoder import encode_all, in_passes
from beamkit.backends.reference.kv import CellStore
from beamkit.backends.tickets import Tokens
from beamkit.kernels.cells import write_cells
from beamkit.models.network import Network
from beamkit.search.tables import upload

Entering = Sequence[tuple[int, Tokens]]  # each source with its slot


def _shares(entering: Entering, most: int) -> Iterator[Entering]:
    """Runs of at most `most` tokens, or of one source."""
    start = tokens = 0
    for index, (_, source) in enumerate(entering):
        if index > start and tokens + len(source) > most:
            yield entering[start:index]
            start, tokens = index, 0
        tokens += len(source)
    yield entering[start:]


class SourceReader:
    """Requests often enter a few at a time, too few tokens for an efficient pass. So the sources
    next in line are encoded along with them, and their encodings wait here."""

    def __init__(self, decoder: Network, device: torch.device, dtype: torch.dtype):
        self._decoder, self._device, self._dtype = decoder, device, dtype
        self._encodings: Tensor | None = None  # [tokens, M]
        self._first_row: dict[Tokens, int] = {}

    def read(
        self, store: CellStore, entering: Entering, upcoming: Iterable[Tokens], budget: Budget
    ) -> None:
        upcoming = iter(upcoming)
        for share in _shares(entering, budget.pass_tokens):
            slots, sources = zip(*share, strict=True)
            if wanted := set(sources) - self._first_row.keys():
                room = budget.pass_tokens - sum(map(len, [*wanted, *self._first_row]))
                while (source := next(upcoming, None)) and (room := room - len(source)) >= 0:
                    wanted.add(source)
                self._encode(sorted(wanted - self._first_row.keys()), budget)
            self._store(store, slots, sources)
            for source in sources:
                self._first_row.pop(source, None)

    def _rows_of(self, sources: Iterable[Tokens]) -> Tensor:
        assert self._encodings is not None
        rows = [np.arange(len(source)) + self._first_row[source] for source in sources]
        return self._encodings[upload(np.concatenate([np.arange(0), *rows]), self._device)]

    def _encode(self, sources: Sequence[Tokens], budget: Budget) -> None:
        parts = [] if self._encodings is None else [self._rows_of(self._first_row)]
        self._encodings, order = None, list(self._first_row)
        encoders, lengths = self._decoder.encoders, list(map(len, sources))
        for indices in in_passes(encoders, lengths, self._device, self._dtype, budget):
            batch = [sources[index] for index in indices]
            parts.append(encode_all(encoders, batch, self._device, self._dtype))
            order += batch
        self._encodings = torch.cat(parts)
        starts = np.cumsum([0, *map(len, order)]).tolist()
        self._first_row = dict(zip(order, starts, strict=False))

    def _store(self, store: CellStore, slots: Sequence[int], sources: Sequence[Tokens]) -> None:
        decoder, lengths = self._decoder, list(map(len, sources))
        places = [np.repeat(slots, lengths), np.concatenate(list(map(np.arange, lengths)))]
        slot, cell = upload(np.stack(places), self._device)
        encodings = self._rows_of(sources)
        for layer, kv in enumerate(store.layers):
            projected = decoder.source_kv(layer, encodings)
            write = write_cells if write_cells.takes(projected) else write_cells.reference
            write(kv, slot, cell, projected[:, 0], projected[:, 1])
