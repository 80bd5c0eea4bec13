"""What a hypothesis's summed log-probability is divided by, to give its score."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

# `wu` is ((5 + length) / 6) ** penalty (Wu et al. 2016), and `power` is length ** penalty.
OFFSETS = {"power": 0, "wu": 5}


def length_divisor(length: ArrayLike, penalty: Any, offset: Any) -> NDArray[np.float64]:
    return ((np.asarray(length, np.float64) + offset) / (1 + offset)) ** penalty
