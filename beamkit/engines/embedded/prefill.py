"""Reading sources and prompts into KV storage, once for each request."""

from collections import OrderedDict
from collections.abc import Container, Iterator, Sequence

import numpy as np
import torch

from beamkit.models.attention import PromptAttention, Segment
from beamkit.models.decoder import Decoder
from beamkit.models.kv import CellStore, SharedPrefix
from beamkit.search.tables import upload


def _batches(lengths: Sequence[int], device: torch.device) -> Iterator[list[int]]:
    """Indices in groups of like length, each small enough to keep activations in bounds."""
    most = 1024 if device.type == "cpu" else 16384
    batch: list[int] = []
    for index in sorted(range(len(lengths)), key=lambda index: -lengths[index]):
        longest = lengths[batch[0]] if batch else 0
        if longest * (len(batch) + 1) > most or lengths[index] < 0.75 * longest:
            yield batch
            batch = []
        batch.append(index)
    if batch:
        yield batch


def read_sources(
    decoder: Decoder, store: CellStore, sources: Sequence[tuple[int, Sequence[int]]]
) -> None:
    """Run the encoder on each (slot, tokens), and keep every layer's cross-attention KV."""
    assert decoder.encoder is not None
    device = store.layers[0].device
    for batch in _batches([len(tokens) for _, tokens in sources], device):
        slots, rows = zip(*(sources[index] for index in batch), strict=True)
        mask = np.arange(len(rows[0])) < np.array([len(row) for row in rows])[:, None]
        tokens = np.zeros(mask.shape, np.int64)
        tokens[mask] = np.concatenate(rows)
        hidden = decoder.encoder(upload(tokens, device), upload(mask.astype(np.int64), device))
        slot = upload(np.array(slots), device)
        for block, layer in zip(decoder.blocks, store.layers, strict=True):
            assert block.cross is not None
            kv = block.cross.kv(hidden).unflatten(2, (2, decoder.kv_heads, -1))
            layer[:, slot, :, : mask.shape[1]] = kv.permute(2, 0, 3, 1, 4)


def read_prompts(decoder: Decoder, segments: Sequence[Segment], device: torch.device) -> None:
    segments = [segment for segment in segments if segment.tokens]
    for batch in _batches([len(segment.tokens) for segment in segments], device):
        chosen = [segments[index] for index in batch]
        tokens = np.concatenate([segment.tokens for segment in chosen])
        positions = np.concatenate([np.arange(len(s.tokens)) + s.offset for s in chosen])
        decoder.read(upload(tokens, device), upload(positions, device), PromptAttention(chosen))


class PrefixCache:
    """Shared prefixes. One that nobody uses is kept while there is room, the latest longest."""

    def __init__(self, decoder: Decoder, device: torch.device, dtype: torch.dtype):
        self._decoder, self._device, self._dtype = decoder, device, dtype
        self._prefixes: OrderedDict[tuple[int, ...], SharedPrefix] = OrderedDict()
        self.computed = 0

    def get(self, tokens: tuple[int, ...]) -> SharedPrefix:
        if tokens not in self._prefixes:
            decoder = self._decoder
            shape = (len(decoder.blocks), 2, decoder.kv_heads, len(tokens), decoder.head_size)
            layers = list(torch.empty(shape, device=self._device, dtype=self._dtype))
            read_prompts(decoder, [Segment(tokens, None, layers)], self._device)
            self._prefixes[tokens] = SharedPrefix(len(tokens), layers)
            self.computed += 1
        self._prefixes.move_to_end(tokens)
        return self._prefixes[tokens]

    def trim(self, in_use: Container[tuple[int, ...]], spare_tokens: int) -> None:
        idle = [tokens for tokens in self._prefixes if tokens not in in_use]
        for tokens in reversed(idle):
            spare_tokens -= len(tokens)
            if spare_tokens < 0:
                del self._prefixes[tokens]
