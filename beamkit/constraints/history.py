"""Rules that depend only on a beam's own tokens, as pure tensor functions.

`history` [N, T] holds each beam's prompt and generated tokens, aligned to the right and padded
with -1, so that "the last n tokens" is the same slice for every row. `rows` [N] says which row of
`logprobs` each beam has.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

PAD = -1


def penalize_repeats(
    logprobs: Tensor, rows: Tensor, history: Tensor, penalty: Tensor, offset: Tensor
) -> None:
    """The penalty of Keskar et al. 2019, in place, on `logprobs + offset` (all [N])."""
    seen = torch.where(history == PAD, history[:, -1:], history)
    before = logprobs[rows[:, None], seen] + offset[:, None]
    after = torch.where(before < 0, before * penalty[:, None], before / penalty[:, None])
    logprobs[rows[:, None], seen] = after - offset[:, None]


class SequenceBias:
    """Adds a bias to the last token of each sequence whose other tokens have just been seen."""

    def __init__(self, entries: Sequence[tuple[Sequence[int], float]], device: torch.device):
        self.context = max(len(ids) for ids, _ in entries) - 1
        padded = [[PAD] * (self.context + 1 - len(ids)) + list(ids) for ids, _ in entries]
        sequences = torch.tensor(padded).to(device)
        self._leads, self._last = sequences[:, :-1], sequences[:, -1]
        self._bias = torch.tensor([bias for _, bias in entries]).to(device)

    def edits(self, history: Tensor) -> tuple[Tensor, Tensor]:
        """Tokens and amounts [N, sequences]. `history` must have `context` columns or more."""
        tail = history[:, None, history.shape[1] - self.context :]
        amount = torch.where(((tail == self._leads) | (self._leads == PAD)).all(-1), self._bias, 0)
        return self._last.expand_as(amount), amount
