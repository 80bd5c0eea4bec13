"""What the worker needs from a database."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterable, Sequence

from beamkit.sql.limits import AnswerRow, QueryLimits
from beamkit.sql.location import Location
from beamkit.sql.schema import Column, ForeignKey, Table

NOT_A_QUERY = "Only a single query that reads (SELECT or WITH) is run."


class Backend(ABC):
    """A read-only connection. Where the database runs out of memory, raises MemoryError."""

    def __init__(self, location: Location, limits: QueryLimits):
        self._location, self._limits = location, limits

    @abstractmethod
    def tables(self) -> list[Table]: ...

    @abstractmethod
    def fetch(self, sql: str, count: int) -> Sequence[AnswerRow]:
        """At most `count` rows of the result."""

    @abstractmethod
    def interrupt(self) -> None:
        """Called from another thread."""

    @abstractmethod
    def close(self) -> None: ...


def assemble(columns: Iterable[AnswerRow], keys: Iterable[AnswerRow]) -> list[Table]:
    """Tables from a catalogue's rows, each of which starts with a namespace and a table.

    A column goes on with its name and type. A key goes on with its columns, and then the
    namespace, table and columns that it refers to; a primary key refers to no table.
    """
    own, foreign, primary = defaultdict(list), defaultdict(list), {}
    for namespace, table, name, kind in columns:
        own[namespace, table].append(Column(name, kind))
    for namespace, table, names, other_namespace, other, targets in keys:
        if other is None:
            primary[namespace, table] = tuple(names)
        else:
            key = ForeignKey(tuple(names), other, tuple(targets), other_namespace)
            foreign[namespace, table].append(key)
    return [
        Table(at[1], tuple(listed), primary.get(at, ()), tuple(foreign[at]), at[0])
        for at, listed in own.items()
    ]
