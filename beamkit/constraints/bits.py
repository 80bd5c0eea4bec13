"""Sets of tokens as packed bits: token t is bit t % 8 of byte t // 8."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

Bits = NDArray[np.uint8]


def no_tokens(vocab_size: int) -> Bits:
    # Whole 32-bit words, which is how llguidance writes its masks.
    return np.zeros((vocab_size + 31) // 32 * 4, np.uint8)


def holds(bits: Bits, token: int) -> bool:
    return bool(bits[token >> 3] >> (token & 7) & 1)


def token_set(vocab_size: int, tokens: Sequence[int] | NDArray[np.integer]) -> Bits:
    bits = no_tokens(vocab_size)
    ids = np.asarray(tokens, np.int64)
    np.bitwise_or.at(bits, ids >> 3, (1 << (ids & 7)).astype(np.uint8))
    return bits
