"""A row's n-best list from those of its sentences."""

import heapq
import itertools
from collections.abc import Callable, Sequence
from typing import Any

from beamkit.types import Hypothesis


def best_combinations(
    lists: Sequence[Sequence[Hypothesis]],
    count: int,
    join: Callable[[list[str]], str],
    merits: Sequence[Sequence[float]] | None = None,
) -> list[Hypothesis]:
    """The `count` best ways to take one hypothesis from each list.

    A combination scores the mean of its parts' scores, and is ranked by that or by the sum of their
    `merits`. Both are additive, so keeping `count` after each sentence loses nothing.
    """
    merits = merits or [[one.score for one in options] for options in lists]
    kept: list[tuple[float, Any]] = [(0.0, None)]  # a total, and its parts linked from the last
    for options, own in zip(lists, merits, strict=True):
        longer = (
            (total + merit, (one, chain))
            for total, chain in kept
            for one, merit in zip(options, own, strict=True)
        )
        kept = heapq.nlargest(count, longer, key=lambda candidate: candidate[0])
    return [_joined(chain, join) for _, chain in kept]


def _joined(chain: Any, join: Callable[[list[str]], str]) -> Hypothesis:
    parts: list[Hypothesis] = []
    while chain:
        parts.append(chain[0])
        chain = chain[1]
    parts.reverse()
    return Hypothesis(
        text=join([part.text for part in parts]),
        score=sum(part.score for part in parts) / len(parts),
        logprob=sum(part.logprob for part in parts),
        token_ids=list(itertools.chain.from_iterable(part.token_ids for part in parts)),
        token_logprobs=list(itertools.chain.from_iterable(part.token_logprobs for part in parts)),
        finish_reason="length" if any(p.finish_reason == "length" for p in parts) else "stop",
    )
