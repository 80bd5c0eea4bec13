"""Log-softmax, masks and each row's best tokens, without writing out the log-probabilities."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import torch
from torch import Tensor

from beamkit.kernels.gate import Kernel, float_types

# The kernels rank their tokens one by one. Past this many, torch's top-k is the better way.
MOST_TOKENS = 64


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
    edits: Tensor | None,
    renormalize: Tensor,
    allowed: Tensor | None,
    count: int,
) -> TopTokens:
    """`edits` [N, V] is added after the log-softmax, or before it where `renormalize` [N] is set.

    `allowed` [N, V / 8] has a bit for each token, and masks last. O(N * V).
    """
    scaled = logits.float() / temperature[:, None]
    edited = scaled if edits is None else scaled + edits
    normalizer = torch.where(renormalize[:, None], edited, scaled).logsumexp(1)
    broken = ~(normalizer.isfinite() | renormalize & (normalizer == -torch.inf))
    if allowed is not None:
        token = torch.arange(logits.shape[1], device=logits.device)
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
        edits = torch.where(torch.rand(4, vocab, generator=generator) < 0.3, -torch.inf, 0.5)
        edits[2, 3:] = -torch.inf
        bits = torch.randint(256, (4, vocab // 8 + 4), generator=generator, dtype=torch.uint8)
        rest = torch.tensor([1, 0.5, 2, 1]), edits, torch.tensor([False, True, True, False]), bits
        heat, edits, renormalize, bits = (part.to(device) for part in rest)
        yield logits.to(device, dtype), heat, edits, renormalize, bits, 8
        yield logits.to(device, dtype), heat, None, renormalize, None, 3


top_tokens = Kernel(_top_tokens, _examples, ("triton", "cpu"))
