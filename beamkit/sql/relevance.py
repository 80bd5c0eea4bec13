"""Which tables and columns a question is about, for a schema that is too large to show."""

import heapq
import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from beamkit.sql.joins import Joins
from beamkit.sql.schema import Column, Schema, Table
from beamkit.sql.terms import stem, stems, words

_NAME, _COLUMN, _COMMENT, _VALUE = 3.0, 1.0, 0.6, 0.8
# A table gets these shares of the points that its neighbours have for the words that it lacks: a
# join needs the tables in between, which the question seldom names.
_NEAR, _FAR = 0.6, 0.3
_MOST_CONSIDERED = 60
_LEAST_SHARE = 0.4  # of the best table's points; the others only cost time, and mislead
_MOST_LINKS = 30  # of a table that nearly every other refers to
_DETAILED_TABLES, _DETAILED_COLUMNS = 2, 12


def _weights(table: Table) -> dict[str, float]:
    weights: dict[str, float] = {}

    def add(text: str, base: float, shared: float = 0.0) -> None:
        """Of `order` and `order_line_audit`, a question about orders means the first."""
        own = stems(text)
        for one in own:
            weights[one] = max(weights.get(one, 0.0), base + shared / len(own))

    add(table.name, _COLUMN, _NAME)
    add(table.comment, _COLUMN)
    add(table.namespace or "", _COMMENT)
    for column in table.columns:
        add(column.name, _COLUMN / 2, _COLUMN)
        add(column.comment, _COMMENT)
        for value in (*column.labels, *column.values):
            add(value, 0.0, _VALUE)
    return weights


def _asked(text: str) -> set[str]:
    """With each two words as one, since a name may be written as `countrylanguage`."""
    own = words(text)
    return {
        *stems(text),
        *(stem(first + second) for first, second in itertools.pairwise(own)),
    }


class Relevance:
    """Words that a table has in common with the question; a rare word counts for more."""

    def __init__(self, schema: Schema):
        self._schema, self._joins = schema, Joins(schema)
        self._places = {table: at for at, table in enumerate(schema.tables)}
        self._points: dict[str, dict[int, float]] = defaultdict(dict)
        for at, table in enumerate(schema.tables):
            for word, weight in _weights(table).items():
                self._points[word][at] = weight
        for points in self._points.values():
            rarity = math.log(1 + len(schema.tables) / len(points))
            points.update({at: weight * rarity for at, weight in points.items()})
        self._near = [
            {self._places[link.other] for link in self._joins.links(table)[:_MOST_LINKS]}
            for table in schema.tables
        ]

    def _score(self, at: int, asked: Sequence[dict[int, float]]) -> float:
        near = self._near[at]
        far = {other for one in near for other in self._near[one]}
        shares = dict.fromkeys(far, _FAR) | dict.fromkeys(near, _NEAR) | {at: 1.0}
        return sum(max(points.get(one, 0) * shares[one] for one in shares) for points in asked)

    def ranking(self, text: str, count: int) -> list[Table]:
        """The most relevant first."""
        asked = [self._points[word] for word in sorted(_asked(text) & self._points.keys())]
        own: Counter[int] = Counter()
        for points in asked:
            own.update(points)
        best = [at for at, _ in own.most_common(_MOST_CONSIDERED)]
        considered = {*best, *(other for at in best[:count] for other in self._near[at])}
        considered = considered or set(range(min(count, len(self._near))))
        scores = {at: self._score(at, asked) for at in sorted(considered)}
        ranked = heapq.nlargest(count, scores, scores.__getitem__)
        least = _LEAST_SHARE * scores[ranked[0]]
        return [self._schema.tables[at] for at in ranked if scores[at] >= least]


def _brief(table: Table, asked: set[str], keys: set[str], most: int) -> Table:
    """With its keys and the columns that the question names, and others up to `most` in all."""

    def points(at: int) -> float:
        column = table.columns[at]
        name = stems(column.name)
        named = len(name & asked - stems(table.name)) / max(len(name), 1)
        return named + (column.name.lower() in keys) + len(stems(column.comment) & asked) / 4

    order = sorted(range(len(table.columns)), key=lambda at: -points(at))
    kept = [at for rank, at in enumerate(order) if rank < most or points(at) >= 0.5]
    columns = (table.columns[at] for at in sorted(kept[: 2 * _DETAILED_COLUMNS]))
    return replace(table, columns=tuple(columns))


def _briefs(
    tables: Sequence[Table], schema: Schema, text: str, wanted: Sequence[Column]
) -> Iterator[Table]:
    keys: dict[Table, set[str]] = defaultdict(set)
    for table, other, pairs in Joins(schema).keys:
        keys[table] |= {name.lower() for name, _ in pairs}
        keys[other] |= {name.lower() for _, name in pairs}
    for rank, table in enumerate(tables):
        most = _DETAILED_COLUMNS if rank < _DETAILED_TABLES else 2
        brief = _brief(
            table,
            _asked(text),
            keys[table] | {one.name.lower() for one in wanted if one in table.columns},
            most,
        )
        yield brief if rank < _DETAILED_TABLES else replace(brief, is_brief=True)


def excerpt(schema: Schema, tables: Sequence[Table], text: str, wanted: Sequence[Column]) -> Schema:
    """What a prompt shows of the tables, which come best first: the best have more columns."""
    briefs = list(_briefs(tables, replace(schema, tables=tuple(tables)), text, wanted))
    # The best stand last, where they are nearest to the question.
    return replace(schema, tables=tuple(briefs[::-1])).with_own_keys()
