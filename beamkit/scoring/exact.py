"""Exact match, for labels, catalogue entries and extracted JSON."""

import json
from collections.abc import Sequence

import numpy as np

from beamkit.scoring.metric import Array, Metric, References, sign
from beamkit.types import VERSION


def _number(text: str) -> int | float:
    return int(value) if (value := float(text)).is_integer() else value


def _canonical(text: str) -> str:
    """A JSON object or array is the same whatever its spacing and the order of its keys."""
    text = text.strip()
    if not text.startswith(("{", "[")):
        return text
    try:
        return json.dumps(json.loads(text, parse_float=_number), sort_keys=True)
    except (ValueError, RecursionError):
        return text


class ExactMatch(Metric):
    name = "Exact match"

    def __init__(self, lowercase: bool = False):
        self._lowercase = lowercase

    def _key(self, text: str) -> str:
        return _canonical(text.casefold() if self._lowercase else text)

    def statistics(self, texts: Sequence[str], references: Sequence[str]) -> Array:
        right = set(map(self._key, references))
        return np.array([(self._key(text) in right, 1) for text in texts], float)

    def signature(self, references: References, extra: dict[str, int]) -> str:
        return sign(references, **extra, case="lc" if self._lowercase else "mixed", version=VERSION)
