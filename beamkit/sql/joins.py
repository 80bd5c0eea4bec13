"""The ways from one table to another, along foreign keys."""

from collections import defaultdict, deque
from collections.abc import Collection
from typing import NamedTuple

from beamkit.sql.schema import Schema, Table

_LONGEST_PATH = 3


class Link(NamedTuple):
    """`pairs` are a column of `table` and the one of `other` that it equals."""

    table: Table
    other: Table
    pairs: tuple[tuple[str, str], ...]


class Joins:
    def __init__(self, schema: Schema):
        self.keys: list[Link] = []  # each from the table that has the key
        self._links: dict[Table, list[Link]] = defaultdict(list)
        for table in schema.tables:
            for key in table.foreign_keys:
                other = schema.find(key.table, key.namespace)
                targets = key.targets or (other.primary_key if other else ())
                if other is None or other is table or len(targets) != len(key.columns):
                    continue
                pairs = tuple(zip(key.columns, targets, strict=True))
                self.keys.append(link := Link(table, other, pairs))
                self._links[table].append(link)
                self._links[other].append(Link(other, table, tuple((b, a) for a, b in pairs)))

    def links(self, table: Table) -> list[Link]:
        return self._links.get(table, [])

    def path(self, starts: Collection[Table], goal: Table) -> list[Link] | None:
        """The shortest from any of `starts`, if there is a short one."""
        seen = set(starts)
        waiting: deque[tuple[Table, list[Link]]] = deque((table, []) for table in starts)
        while waiting:
            table, path = waiting.popleft()
            if table == goal:
                return path
            for link in self.links(table) if len(path) < _LONGEST_PATH else ():
                if link.other not in seen:
                    seen.add(link.other)
                    waiting.append((link.other, [*path, link]))
        return None
