"""Log-softmax, masks and each row's best tokens, without writing out the log-probabilities."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import torch
from torch import Tensor

from beamkit.kernels.gate import Kernel, float_types

# The kernels rank their tokens one by one. Past this many, torch's top-k is the better way.
MOST_TOKENS = 64
NO_EDIT = 2**30  # past any vocabulary, so that it sorts last


class Edits(NamedTuple):
    """What the rules do to each row of log-probabilities, as a list: they touch few tokens."""

    token: Tensor  # [N, E], padded with NO_EDIT. A token may come more than once
    amount: Tensor  # [N, E]: added to that token; -inf bans it
    only: Tensor  # [N]: the one token that is not banned, or -1

    def add_to(self, rows: Tensor) -> None:
        """Add the amounts to `rows` [N, V], and leave `only` to the caller."""
        last = rows.shape[1] - 1
        rows.scatter_add_(1, self.token.clamp(max=last), self.amount.where(self.token <= last, 0))


class TopTokens(NamedTuple):
    logprob: Tensor  # [N, C] float32, best first; -inf where no token is left
    token: Tensor  # [N, C]; among equals the lower comes first; 0 where no token is left
    broken: Tensor  # [N]: the logits are no distribution

    @staticmethod
    def empty(logits: Tensor, count: int) -> "TopTokens":
        shape = len(logits), min(count, logits.shape[1])
        return TopTokens(
            logits.new_empty(shape, dtype=torch.float32),
            logits.new_empty(shape, dtype=torch.int64),
            logits.new_empty(len(logits), dtype=torch.bool),
        )


def _top_tokens(
    logits: Tensor,
    temperature: Tensor,
    edits: Edits | None,
    renormalize: Tensor,
    allowed: Tensor | None,
    count: int,
) -> TopTokens:
    """`edits` apply after the log-softmax, or before it where `renormalize` [N] is set.

    `allowed` [N, V / 8] has a bit for each token, and masks last. O(N * V).
    """
    scaled = logits.float() / temperature[:, None]
    edited, token = scaled, torch.arange(logits.shape[1], device=logits.device)
    if edits is not None:
        only = edits.only[:, None]
        edits.add_to(added := torch.where((only < 0) | (only == token), 0.0, -torch.inf))
        edited = scaled + added
    normalizer = torch.where(renormalize[:, None], edited, scaled).logsumexp(1)
    broken = ~(normalizer.isfinite() | renormalize & (normalizer == -torch.inf))
    if allowed is not None:
        edited = torch.where((allowed[:, token >> 3] >> (token & 7) & 1).bool(), edited, -torch.inf)
    edited = torch.where(broken[:, None], -torch.inf, edited)
    best, token = (part[:, :count] for part in edited.sort(dim=1, descending=True, stable=True))
    real = best > -torch.inf
    return TopTokens(torch.where(real, best - normalizer[:, None], best), token * real, broken)


def _examples(device: torch.device) -> Iterator[tuple[Any, ...]]:
    generator = torch.Generator().manual_seed(0)
    for dtype, vocab in zip(float_types(device), (9001, 300, 70), strict=False):
        # Eighths, so that there are ties and no rounding can reorder the rest.
        logits = torch.randint(-80, 80, (4, vocab), generator=generator) / 8
        token = logits.topk(20).indices.repeat(1, 2)[:, 3:]  # among the best, and most twice
        token[:, ::5], token[0, 1] = NO_EDIT, vocab - 1
        amount = torch.where(torch.rand(token.shape, generator=generator) < 0.3, -torch.inf, 0.5)
        only = torch.tensor([-1, -1, 33, -1])
        edits = Edits(token.to(device), amount.to(device), only.to(device))
        bits = torch.randint(256, (4, vocab // 8 + 4), generator=generator, dtype=torch.uint8)
        bits[2] = 255
        rest = torch.tensor([1, 0.5, 2, 1]), torch.tensor([False, True, True, False]), bits
        heat, renormalize, bits = (part.to(device) for part in rest)
        yield logits.to(device, dtype), heat, edits, renormalize, bits, 8
        if dtype == torch.float32:
            yield logits.to(device), heat, None, renormalize, None, 3


top_tokens = Kernel(_top_tokens, _examples, ("triton", "cpu"))
