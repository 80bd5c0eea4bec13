"""A row's n-best list from those of its sentences."""

import heapq
from collections.abc import Callable, Sequence

from beamkit.types import Hypothesis


def best_combinations(
    lists: Sequence[Sequence[Hypothesis]], count: int, join: Callable[[list[str]], str]
) -> list[Hypothesis]:
    """The `count` best ways to take one hypothesis from each list.

    A combination scores the mean of its parts' scores, so the best is each sentence's best. A mean
    is additive, so keeping `count` after each sentence loses nothing.
    """
    kept: list[tuple[float, tuple[Hypothesis, ...]]] = [(0.0, ())]
    for options in lists:
        longer = ((total + one.score, parts, one) for total, parts in kept for one in options)
        best = heapq.nlargest(count, longer, key=lambda candidate: candidate[0])
        kept = [(total, (*parts, one)) for total, parts, one in best]
    return [
        Hypothesis(
            text=join([part.text for part in parts]),
            score=total / len(parts),
            logprob=sum(part.logprob for part in parts),
            token_ids=[token for part in parts for token in part.token_ids],
            token_logprobs=[logprob for part in parts for logprob in part.token_logprobs],
            finish_reason="length" if any(p.finish_reason == "length" for p in parts) else "stop",
        )
        for total, parts in kept
    ]
