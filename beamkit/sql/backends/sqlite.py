"""SQLite: a read-only file, and an authorizer that lets nothing but reading be compiled."""

import contextlib
import itertools
import sqlite3
from collections.abc import Iterator, Sequence
from pathlib import Path

from beamkit.errors import RowError
from beamkit.sql.backends.base import NOT_A_QUERY, Backend
from beamkit.sql.dialects import quoted
from beamkit.sql.limits import AnswerRow
from beamkit.sql.schema import Column, ForeignKey, Table

_READING = (sqlite3.SQLITE_SELECT, sqlite3.SQLITE_READ, sqlite3.SQLITE_RECURSIVE)
# Some builds have these, and they reach outside the database.
_OUTSIDE = ("load_extension", "fts3_tokenizer", "readfile", "writefile", "edit")
_HIDDEN_COLUMN = 1


def _authorize(action: int, first: str | None, second: str | None, *_: object) -> int:
    allowed = (
        action in _READING
        or (action == sqlite3.SQLITE_FUNCTION and second not in _OUTSIDE)
        # SQLite asks for these itself when a query opens a virtual table, such as json_each.
        or (action == sqlite3.SQLITE_UPDATE and first == "sqlite_master")
        or (action == sqlite3.SQLITE_PRAGMA and (first, second) == ("data_version", None))
    )
    return sqlite3.SQLITE_OK if allowed else sqlite3.SQLITE_DENY


def _uri(path: Path) -> str:
    with path.open("rb") as file:
        logged = file.read(19)[18:] == b"\2"
    # Even a reader would leave -wal and -shm files beside a WAL database that nobody has open.
    at_rest = logged and not path.with_name(path.name + "-wal").exists()
    return f"{path.as_uri()}?mode=ro{'&immutable=1' * at_rest}"


class SQLite(Backend):
    _running: sqlite3.Connection | None = None

    @contextlib.contextmanager
    def _connect(self) -> Iterator[sqlite3.Connection]:
        """Anew for each query, because a database at rest may not stay so."""
        assert self._location.path is not None
        uri = _uri(self._location.path.resolve())
        with contextlib.closing(sqlite3.connect(uri, uri=True, isolation_level=None)) as connection:
            connection.text_factory = lambda text: text.decode(errors="surrogateescape")
            connection.setlimit(sqlite3.SQLITE_LIMIT_ATTACHED, 0)
            for pragma in (
                "query_only=1",
                "temp_store=2",
                f"hard_heap_limit={self._limits.memory}",
            ):
                connection.execute(f"PRAGMA {pragma}")
            self._running = connection
            yield connection

    def tables(self) -> list[Table]:
        with self._connect() as connection:
            names = connection.execute(
                "SELECT name FROM sqlite_master WHERE type IN ('table', 'view') "
                r"AND name NOT LIKE 'sqlite\_%' ESCAPE '\'"
            ).fetchall()
            return [table for (name,) in names if (table := _table(connection, name))]

    def fetch(self, sql: str, count: int) -> Sequence[AnswerRow]:
        with self._connect() as connection:
            connection.set_authorizer(_authorize)
            try:
                cursor = connection.execute(sql)
            except sqlite3.Error as error:
                if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_AUTH:
                    raise RowError(f"{error}. {NOT_A_QUERY}") from error
                raise
            if cursor.description is None:
                raise RowError(NOT_A_QUERY)
            return cursor.fetchmany(count)

    def interrupt(self) -> None:
        if self._running is not None:
            self._running.interrupt()

    def close(self) -> None:
        pass


def _table(connection: sqlite3.Connection, table: str) -> Table | None:
    try:
        columns = connection.execute(f"PRAGMA table_xinfo({quoted(table)})").fetchall()
    except (sqlite3.OperationalError, UnicodeError):
        # A broken view, a missing module or a name that is not UTF-8: no query could use it.
        return None
    links = connection.execute(f"PRAGMA foreign_key_list({quoted(table)})").fetchall()
    keys = []
    for _, parts in itertools.groupby(sorted(links), key=lambda link: link[0]):
        others, names, targets = zip(*(link[2:5] for link in parts), strict=True)
        keys.append(ForeignKey(names, others[0], tuple(filter(None, targets))))
    return Table(
        table,
        tuple(Column(row[1], row[2]) for row in columns if row[6] != _HIDDEN_COLUMN),
        tuple(row[1] for row in sorted(columns, key=lambda row: row[5]) if row[5]),
        tuple(reversed(keys)),
    )
