"""Scoring a system: each metric with its interval, its oracle and its distance from a baseline."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from beamkit.scoring.bootstrap import interval, p_value, resample
from beamkit.scoring.metric import Array, Metric, References
from beamkit.scoring.settings import DEFAULT_RESAMPLES, DEFAULT_SEED


@dataclass(frozen=True)
class System:
    """A row that failed has an empty prediction. `nbest` may be left out."""

    predictions: Sequence[str]
    nbest: Sequence[Sequence[str]] = ()
    failed: int = 0


@dataclass(frozen=True)
class MetricScore:
    """`low` and `high` bound the 95% interval. `oracle` takes each row's best hypothesis."""

    name: str
    score: float
    signature: str
    lower_is_better: bool = False
    low: float | None = None
    high: float | None = None
    oracle: float | None = None
    baseline: float | None = None
    p_value: float | None = None


def row_statistics(metric: Metric, system: System, references: References) -> tuple[Array, Array]:
    """[rows, statistics] of the predictions, and of the best among each row's hypotheses."""
    own, best = [], []
    pick = min if metric.lower_is_better else max
    lists = system.nbest or [()] * len(references)
    for prediction, nbest, targets in zip(system.predictions, lists, references, strict=True):
        statistics = metric.statistics(list(dict.fromkeys([prediction, *nbest])), targets)
        own.append(statistics[0])
        best.append(pick(statistics, key=metric.row_score) if len(statistics) > 1 else own[-1])
    return np.array(own), np.array(best)


def score_system(
    metric: Metric,
    system: System,
    references: References,
    baseline: System | None = None,
    resamples: int = DEFAULT_RESAMPLES,
    seed: int = DEFAULT_SEED,
) -> MetricScore:
    own, best = row_statistics(metric, system, references)
    score = metric.score(own.sum(0))
    drawn = resample(metric, own, resamples, seed)
    low, high = interval(drawn) if resamples else (None, None)
    other = chance = None
    if baseline is not None:
        theirs, _ = row_statistics(metric, System(baseline.predictions), references)
        other = metric.score(theirs.sum(0))
        if resamples:
            chance = p_value(drawn, resample(metric, theirs, resamples, seed), score - other)
    signature = metric.signature(references, {"bs": resamples, "seed": seed} if resamples else {})
    oracle = metric.score(best.sum(0)) if any(len(texts) > 1 for texts in system.nbest) else None
    return MetricScore(
        metric.name, score, signature, metric.lower_is_better, low, high, oracle, other, chance
    )
