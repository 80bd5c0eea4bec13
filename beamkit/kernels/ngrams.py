"""N-gram blocking."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from beamkit.kernels.gate import Kernel


def _block_ngrams(
    logprobs: Tensor, rows: Tensor, history: Tensor, size: Tensor, largest: int
) -> None:
    """In `rows` [N] of `logprobs`, ban each token that would complete an n-gram a second time.

    `history` [N, T] is aligned to the right, and negative to the left of its tokens. `size` [N] is
    each row's n (0: off), and `largest` its maximum. O(N * T * largest).
    """
    length = history.shape[1]
    repeats = (history >= 0) & (size > 0)[:, None]
    for back in range(1, min(largest, length + 1)):
        same = torch.zeros_like(repeats)
        same[:, back:] = history[:, : length - back] == history[:, length - back, None]
        repeats &= same | (size <= back)[:, None]
    places = rows[:, None] * logprobs.shape[1] + history.clamp(min=0)
    ban = torch.where(repeats, -torch.inf, 0.0)
    logprobs.view(-1).index_add_(0, places.flatten(), ban.flatten())


def _examples(device: torch.device) -> Iterator[tuple[Any, ...]]:
    generator = torch.Generator().manual_seed(0)
    for length, vocab in ((2, 2), (40, 3), (300, 9)):
        history = torch.randint(vocab, (5, length), generator=generator)
        history[1, : length // 2] = -1
        parts = torch.zeros(6, 11), torch.tensor([5, 0, 1, 3, 4]), history, torch.arange(5)
        yield (*(part.to(device) for part in parts), 4)


block_ngrams = Kernel(_block_ngrams, _examples)
