"""Which tables a question is about, for when the prompt cannot hold them all."""

import math
import re
from collections import Counter

from beamkit.sql.prompt import Question
from beamkit.sql.schema import Schema, Table

_NAME, _COLUMN, _SAMPLE = 3.0, 1.0, 0.5
# A table gets this share of its neighbours' points: a join needs the tables in between, which
# the question seldom names.
_NEIGHBOUR = 0.3


def _stems(text: str) -> set[str]:
    words = re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text).casefold())
    return {re.sub(r"(?<=..)(ies|es|s|e|y)$", "", word) for word in words}


def _weights(table: Table) -> dict[str, float]:
    samples = " ".join(sample for column in table.columns for sample in column.samples)
    columns = " ".join(column.name for column in table.columns)
    parts = ((samples, _SAMPLE), (columns, _COLUMN), (table.name, _NAME))
    weights = {stem: weight for text, weight in parts for stem in _stems(text)}
    # Of `order` and `order_line_audit`, a question about orders means the first.
    name = _stems(table.name)
    return weights | {stem: _COLUMN + _NAME / len(name) for stem in name}


class Relevance:
    """Words that a table has in common with the question; a rare word counts for more."""

    def __init__(self, schema: Schema):
        self._weights = [_weights(table) for table in schema.tables]
        counts = Counter(stem for weights in self._weights for stem in weights)
        self._rarity = {s: math.log(1 + len(schema.tables) / count) for s, count in counts.items()}
        places = {(t.namespace, t.name.casefold()): at for at, t in enumerate(schema.tables)}
        self._neighbours: list[set[int]] = [set() for _ in schema.tables]
        for at, table in enumerate(schema.tables):
            for key in table.foreign_keys:
                if (other := places.get((key.namespace, key.table.casefold()), at)) != at:
                    self._neighbours[at].add(other)
                    self._neighbours[other].add(at)

    def ranking(self, question: Question) -> list[int]:
        """The tables' indices, the most relevant first."""
        asked = sorted(_stems(f"{question.text} {question.evidence}") & self._rarity.keys())
        own = [sum(w.get(stem, 0) * self._rarity[stem] for stem in asked) for w in self._weights]
        near = [sum(sorted(own[other] for other in others)[-2:]) for others in self._neighbours]
        return sorted(range(len(own)), key=lambda at: -own[at] - _NEIGHBOUR * near[at])
