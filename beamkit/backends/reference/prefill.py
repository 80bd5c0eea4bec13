"""Reading prompts into KV storage, many in one pass and without padding."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from beamkit.backends.reference.attention import AttentionFor, PassAttention
from beamkit.backends.reference.kv import Stores
from beamkit.backends.reference.rows import PassRows, Spans
from beamkit.kernels.gathered import GROUP
from beamkit.models.network import Network


class PlacedPrompt(NamedTuple):
    """Tokens, the cells that they go to, and the shared prefix that comes before them."""

    tokens: Sequence[int]
    slot: int
    first_cell: int = 0
    prefix_cell: int = 0
    prefix_length: int = 0


Stretch = tuple[PlacedPrompt, int, int]  # the tokens from a start to a stop


def _passes(prompts: Iterable[PlacedPrompt], most: int) -> Iterator[list[Stretch]]:
    """A prompt is cut between the CPU kernel's groups, so that the cut changes none of its bits."""
    stretches: list[Stretch] = []
    room = most
    for prompt in prompts:
        start, length = 0, len(prompt.tokens)
        while start < length:
            stop = length if length - start <= room else start + room // GROUP * GROUP
            if stop > start:
                stretches.append((prompt, start, stop))
                room -= stop - start
            if (start := stop) < length:
                yield stretches
                stretches, room = [], most
    if stretches:
        yield stretches


def _rows(stretches: Sequence[Stretch]) -> PassRows:
    counts = [stop - start for _, start, stop in stretches]
    places = np.array([prompt[1:] for prompt, _, _ in stretches]).T.repeat(counts, 1)
    slot, first, prefix_cell, prefix_length = places
    index = np.concatenate([np.arange(start, stop) for _, start, stop in stretches])
    return PassRows(
        token=np.concatenate([prompt.tokens[start:stop] for prompt, start, stop in stretches]),
        position=prefix_length + index,
        cell=first + index,
        text=Spans(slot, first, first + index + 1),
        prefix=Spans(0 * slot, prefix_cell, prefix_cell + prefix_length),
    )


class PromptPasses(NamedTuple):
    decoder: Network
    attention_for: AttentionFor
    tokens: int  # the most in a pass

    def over(self, prompts: Iterable[PlacedPrompt], stores: Stores) -> Iterator[PassAttention]:
        for stretches in _passes(prompts, self.tokens):
            yield self.attention_for(_rows(stretches), stores)

    def read(self, prompts: Iterable[PlacedPrompt], stores: Stores) -> None:
        for attention in self.over(prompts, stores):
            self.decoder.read(attention.token, attention.position, attention)
