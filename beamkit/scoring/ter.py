"""TER's edit distance for many word orders at once.

sacreBLEU fills a table in Python for each shift that it tries, up to a thousand times a row.
"""

import math
from collections.abc import Sequence

import numpy as np

_FAR = 2**30


def band_distances(
    orders: Sequence[Sequence[str]], reference: Sequence[str], band: int
) -> list[int]:
    """Each order's edit distance from `reference`, on paths that keep near the table's diagonal.

    The orders have one length, and the band is Tercom's (Snover et al. 2006) as sacreBLEU has it.
    """
    ids = {word: number for number, word in enumerate(reference)}
    target = np.array([-2, *(ids[word] for word in reference)], np.int32)
    words = np.array([[ids.get(word, -1) for word in order] for order in orders], np.int32)
    slope = len(reference) / words.shape[1]
    band = math.ceil(slope / 2 + band) if band < slope / 2 else band
    steps = np.arange(len(target), dtype=np.int32)
    # [orders, 1 + places in the reference]: a row of the table, after one cell that is never near.
    row = np.tile(np.concatenate([[_FAR], steps]), (len(words), 1))
    was = slice(0, len(target))
    for at, word in enumerate(words.T, 1):
        middle = math.floor(at * slope)
        end = len(target) if at == words.shape[1] else min(len(target), middle + band)
        near = slice(max(0, middle - band), end)
        best = np.minimum(row[:, near] + (word[:, None] != target[near]), row[:, 1:][:, near] + 1)
        row[:, 1:][:, was] = _FAR
        # Insertions: a cell is at most one more than the cell to its left.
        row[:, 1:][:, near] = np.minimum.accumulate(best - steps[near], axis=1) + steps[near]
        was = near
    return list(row[:, -1].tolist())
