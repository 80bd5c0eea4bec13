"""Confidence intervals and the paired bootstrap (Koehn 2004), drawn as sacreBLEU draws them."""

import numpy as np

from beamkit.scoring.metric import Array, Metric


def resample(metric: Metric, statistics: Array, count: int, seed: int) -> Array:
    """[count]: the score of each resampled corpus. One seed picks the same rows of any system."""
    rng, rows = np.random.default_rng(seed), len(statistics)
    draws = (np.bincount(rng.choice(rows, rows), minlength=rows) for _ in range(count))
    return np.array([metric.score(times @ statistics) for times in draws])


def interval(scores: Array) -> tuple[float, float]:
    """The middle 95%."""
    ordered, tail = np.sort(scores), len(scores) // 40
    return float(ordered[tail]), float(ordered[-tail - 1])


def p_value(system: Array, baseline: Array, difference: float) -> float:
    """How often resampling alone moves the systems as far apart as they are.

    sacreBLEU leaves out ties, and so finds that a system differs significantly from itself.
    """
    gaps = np.abs(system - baseline)
    return float((np.sum(gaps - gaps.mean() >= abs(difference)) + 1) / (len(gaps) + 1))
