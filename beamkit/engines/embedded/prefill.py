"""Reading sources and prompts into KV storage, once for each request."""

import itertools
from collections import OrderedDict, defaultdict
from collections.abc import Container, Iterable, Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from beamkit.kernels.gathered import gathered_attention
from beamkit.models.attention import PromptAttention, Segment
from beamkit.models.decoder import Decoder
from beamkit.models.gathered import GatheredPromptAttention
from beamkit.models.kv import CellStore, SharedPrefix
from beamkit.search.tables import upload

Tokens = tuple[int, ...]


def _pass_tokens(device: torch.device) -> int:
    return 1024 if device.type == "cpu" else 16384


def _batches(lengths: Sequence[int], device: torch.device, fill: float) -> Iterator[list[int]]:
    """Indices in groups small enough to keep activations in bounds.

    A group's shortest is at least `fill` times its longest.
    """
    most = _pass_tokens(device)
    batch: list[int] = []
    for index in sorted(range(len(lengths)), key=lambda index: -lengths[index]):
        longest = lengths[batch[0]] if batch else 0
        if longest * (len(batch) + 1) > most or lengths[index] < fill * longest:
            yield batch
            batch = []
        batch.append(index)
    if batch:
        yield batch


class SourceReader:
    """Runs the encoder, and keeps every layer's cross-attention KV.

    Requests enter one or two at a time, too few tokens for an efficient pass. So the sources next
    in line are encoded along with them, and their encodings wait here.
    """

    def __init__(self, decoder: Decoder, device: torch.device):
        self._decoder, self._device = decoder, device
        self._encoded: dict[Tokens, list[Tensor]] = {}  # by layer, [2, KV heads, T, D]

    def read(
        self, store: CellStore, entering: Sequence[tuple[int, Tokens]], upcoming: Iterable[Tokens]
    ) -> None:
        """Fill the slot of each (slot, source) that is `entering`."""
        slots: defaultdict[Tokens, list[int]] = defaultdict(list)
        for slot, source in entering:
            slots[source].append(slot)
        ready = [(source, self._encoded.pop(source)) for source in slots if source in self._encoded]
        wanted = list(slots.keys() - dict(ready).keys())
        room = _pass_tokens(self._device) - sum(map(len, [*wanted, *self._encoded]))
        for source in upcoming if wanted else ():
            if (room := room - len(source)) < 0:
                break
            if source not in slots and source not in self._encoded:
                wanted.append(source)
        for source, layers in itertools.chain(ready, self._encode(sorted(set(wanted)))):
            if source not in slots:
                self._encoded[source] = layers
            for slot in slots.get(source, ()):
                torch._foreach_copy_([kv[:, slot, :, : len(source)] for kv in store.layers], layers)

    def _encode(self, sources: Sequence[Tokens]) -> Iterator[tuple[Tokens, list[Tensor]]]:
        decoder, device = self._decoder, self._device
        assert decoder.encoder is not None
        # Padding would change a source's last bits, and saves nothing on a CPU.
        for batch in _batches(list(map(len, sources)), device, 1 if device.type == "cpu" else 0.75):
            rows = [sources[index] for index in batch]
            lengths = list(map(len, rows))
            mask = np.arange(lengths[0]) < np.array(lengths)[:, None]
            tokens = np.zeros(mask.shape, np.int64)
            tokens[mask] = np.concatenate(rows)
            hidden = decoder.encoder(
                input_ids=upload(tokens, device),
                attention_mask=None if mask.all() else upload(mask.astype(np.int64), device),
            )[0].flatten(0, 1)[upload(np.flatnonzero(mask), device)]
            layers = [
                block.cross.kv(hidden).unflatten(1, (2, decoder.kv_heads, -1)).permute(1, 2, 0, 3)
                for block in decoder.blocks
                if block.cross is not None
            ]
            by_source = zip(*(layer.split(lengths, 2) for layer in layers), strict=True)
            yield from zip(rows, map(list, by_source), strict=True)


def read_prompts(decoder: Decoder, segments: Sequence[Segment], device: torch.device) -> None:
    segments = [segment for segment in segments if segment.tokens]
    for batch in _batches([len(segment.tokens) for segment in segments], device, 0):
        chosen = [segments[index] for index in batch]
        tokens = np.concatenate([segment.tokens for segment in chosen])
        positions = np.concatenate([np.arange(len(s.tokens)) + s.offset for s in chosen])
        gathers = gathered_attention.takes(chosen[0].layers[0])
        attention = (GatheredPromptAttention if gathers else PromptAttention)(chosen)
        decoder.read(upload(tokens, device), upload(positions, device), attention)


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
