"""Reading prompts into KV storage, many in one pass and without padding."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch

from beamkit.kernels.gathered import GROUP, gathered_attention
from beamkit.models.attention import TableAttention, tables_for
from beamkit.models.gathered import GatheredAttention
from beamkit.models.kv import Stores
from beamkit.models.network import Network
from beamkit.models.rows import PassRows, Spans
from beamkit.search.tables import upload


class PlacedPrompt(NamedTuple):
    """Tokens, the cells that they go to, and the shared prefix that comes before them."""

    tokens: Sequence[int]
    slot: int
    first_cell: int = 0
    prefix_cell: int = 0
    prefix_length: int = 0


Stretch = tuple[PlacedPrompt, int, int]  # the tokens from a start to a stop


def attention_for(rows: PassRows, stores: Stores) -> GatheredAttention | TableAttention:
    kv, text = stores.text.layers[0], stores.text
    is_capped = any(heads.soft_cap for heads in text.attentions)
    if (
        text.computed_in == torch.float32
        and not is_capped
        and gathered_attention.runs_on(kv.device)
    ):
        return GatheredAttention(rows, stores)
    tables, longest = tables_for(rows, kv.device)
    return TableAttention([upload(table, kv.device) for table in tables], longest, stores)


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


def passes_over(
    prompts: Iterable[PlacedPrompt], stores: Stores, pass_tokens: int
) -> Iterator[GatheredAttention | TableAttention]:
    for stretches in _passes(prompts, pass_tokens):
        yield attention_for(_rows(stretches), stores)


def read_prompts(
    decoder: Network, prompts: Iterable[PlacedPrompt], stores: Stores, pass_tokens: int
) -> None:
    for attention in passes_over(prompts, stores, pass_tokens):
        decoder.read(attention.token, attention.position, attention)
