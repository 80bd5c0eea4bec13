"""A bound for a row's best logits, found by bisection, and a product for each that reaches it."""

from typing import Any

import numpy as np
from numba import carray

from beamkit.kernels.cpu.loops.across import bit_count, lanes_above, largest, lowest_bit, totals
from beamkit.kernels.cpu.loops.entry import inlined, on_stack
from beamkit.kernels.cpu.loops.strips import fma, line_values, load, maximum, prefetch, splat, store
from beamkit.kernels.cpu.processor import LINE, WIDTH
from beamkit.kernels.cpu.refine import ROWS

_QUEUE = 256  # tokens at a time, so that the next ones' weights can be fetched ahead
# A token's id is exact as a float32, up to 16 million.
_room_for_tokens, _room_for_sums = on_stack(_QUEUE + WIDTH), on_stack(4)
_FAR = np.float32(1e30)


@inlined
def _fill_peaks(logits: Any, peaks: Any) -> Any:
    """Returns a value below all finite peaks, and the highest."""
    peaks[:] = -np.inf
    place = 0
    for at in range(0, len(logits), WIDTH):
        for line in range(0, WIDTH, LINE):
            prefetch((logits, at + line + 16 * WIDTH))
        strip = load((logits, at), len(logits) - at, -np.inf)
        store((peaks, place), WIDTH, maximum(strip, load((peaks, place), WIDTH, 0)))
        place = place + WIDTH if place + WIDTH < len(peaks) else 0
    highest, lowest_negated = splat(-_FAR), splat(-_FAR)
    for at in range(0, min(len(peaks), len(logits)), WIDTH):
        strip = load((peaks, at), len(logits) - at, np.nan)
        highest = maximum(strip, highest)
        lowest_negated = maximum(splat(0) - strip, lowest_negated)
    low = -min(largest(lowest_negated), _FAR)
    return low - abs(low) - np.float32(1), largest(highest)


@inlined
def _bound(logits: Any, peaks: Any, count: int) -> Any:
    """A value below the `count`-th best peak, and that peak."""
    low, high = _fill_peaks(logits, peaks)
    while True:
        middle, above = (low + high) / np.float32(2), 0
        if not (middle > low and middle < high):
            break
        for at in range(0, len(peaks), WIDTH):
            above += bit_count(lanes_above(load((peaks, at), WIDTH, 0), middle))
        if above < count:
            high = middle
        else:
            low = middle
            if above == count:
                break
    bound = np.float32(np.inf)
    for at in range(0, len(peaks), WIDTH):
        lanes = lanes_above(load((peaks, at), WIDTH, 0), low)
        while lanes:
            bound = min(bound, peaks[at + lowest_bit(lanes)])
            lanes &= lanes - 1
    return low, bound


@inlined
def _four(tokens: Any, first: int, last: int) -> Any:
    """Those past the last repeat it."""
    a, b, c, d = min(first, last), min(first + 1, last), min(first + 2, last), min(first + 3, last)
    return np.intp(tokens[a]), np.intp(tokens[b]), np.intp(tokens[c]), np.intp(tokens[d])


@inlined
def _redo(logits: Any, x: Any, weight: Any, bias: Any, tokens: Any, count: int) -> None:
    sums = carray(_room_for_sums(), 4)
    for first in range(0, count, 4):
        four, ahead = _four(tokens, first, count - 1), _four(tokens, first + 8, count - 1)
        s0 = s1 = s2 = s3 = splat(0)
        for at in range(0, len(x), WIDTH):
            for token in ahead:
                for line in range(0, WIDTH, line_values(weight)):
                    prefetch((weight, token, at + line))
            left = len(x) - at
            strip = load((x, at), left, 0)
            s0 = fma(load((weight, four[0], at), left, 0), strip, s0)
            s1 = fma(load((weight, four[1], at), left, 0), strip, s1)
            s2 = fma(load((weight, four[2], at), left, 0), strip, s2)
            s3 = fma(load((weight, four[3], at), left, 0), strip, s3)
        totals((sums, 0), s0, s1, s2, s3)
        for place in range(3, -1, -1):
            logits[four[place]] = sums[place] + bias[four[place]]


def rows(item: int, logits: Any, x: Any, weight: Any, bias: Any, count: int, peaks: Any) -> None:
    tokens, vocab = carray(_room_for_tokens(), _QUEUE + WIDTH), logits.shape[1]
    for row in range(item * ROWS, min((item + 1) * ROWS, len(x))):
        own, queued = logits[row], 0
        low, bound = _bound(own, peaks[item], count)
        for at in range(0, vocab, WIDTH):
            lanes = lanes_above(load((own, at), vocab - at, -np.inf), low)
            while lanes:
                tokens[queued] = token = at + lowest_bit(lanes)
                queued += own[token] >= bound
                lanes &= lanes - 1
            if queued >= _QUEUE or at + WIDTH >= vocab:
                _redo(own, x[row], weight, bias, tokens, queued)
                queued = 0
