"""N-gram blocking."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from beamkit.kernels.gate import Kernel
from beamkit.kernels.top_tokens import NO_EDIT


def _block_ngrams(history: Tensor, size: Tensor, largest: int) -> Tensor:
    """[N, T]: each token of `history` that would complete an n-gram a second time, or NO_EDIT.

    `history` [N, T] is aligned to the right, and negative to the left of its tokens. `size` [N] is
    each row's n (0: off), and `largest` its maximum. O(N * T * largest).
    """
    length = history.shape[1]
    repeats = (history >= 0) & (size > 0)[:, None]
    for back in range(1, min(largest, length + 1)):
        same = torch.zeros_like(repeats)
        same[:, back:] = history[:, : length - back] == history[:, length - back, None]
        repeats &= same | (size <= back)[:, None]
    return torch.where(repeats, history, NO_EDIT)


def _examples(device: torch.device) -> Iterator[tuple[Any, ...]]:
    generator = torch.Generator().manual_seed(0)
    for length, vocab in ((2, 2), (40, 3), (300, 9)):
        history = torch.randint(vocab, (5, length), generator=generator)
        history[1, : length // 2] = -1
        yield history.to(device), torch.arange(5).to(device), 4


block_ngrams = Kernel(_block_ngrams, _examples)
