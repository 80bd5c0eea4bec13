"""The databases that `--db` names, found by `db_id`."""

from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Self

from beamkit.errors import DataError, UsageError
from beamkit.sql.dialects import DIALECTS, SQLITE, Dialect, quoted
from beamkit.sql.limits import Execution, QueryLimits
from beamkit.sql.location import SUFFIXES, Location
from beamkit.sql.schema import Schema, Table
from beamkit.sql.worker import QueryProcess

_SAMPLED_ROWS = 100


def _nameable(tables: Iterable[Table]) -> list[Table]:
    """Without the names that are not UTF-8, which no query can spell."""

    def spelt(name: str) -> bool:
        return name.encode(errors="replace").decode() == name

    kept = (replace(t, columns=tuple(c for c in t.columns if spelt(c.name))) for t in tables)
    return [table for table in kept if table.columns and spelt(table.name)]


class Database:
    """`dialect` is needed only for a DDL file, which does not say what it is written for."""

    def __init__(
        self, location: Location, worker: QueryProcess, dialect: Dialect | None, samples: int
    ):
        self.location, self._worker, self._samples = location, worker, samples
        kind = location.kind()
        self.executes = kind != "ddl"
        self.dialect = DIALECTS.get(kind) or dialect or SQLITE
        if dialect not in (None, self.dialect):
            raise UsageError(f"{location} is a {self.dialect.title} database. Leave out --dialect.")

    @cached_property
    def schema(self) -> Schema:
        if self.executes:
            tables = list(map(self._sampled, _nameable(self._worker.tables(self.location))))
        else:
            from beamkit.sql.ddl import read_ddl

            assert self.location.path is not None
            tables = _nameable(read_ddl(self.location.path, self.dialect, self._samples))
        if not tables:
            raise DataError(f"The database {self.location} has no table that can be read.")
        return Schema(self.dialect, tuple(tables))

    def _sampled(self, table: Table) -> Table:
        if not self._samples:
            return table
        names = ", ".join(quoted(column.name) for column in table.columns)
        path = ".".join(quoted(part) for part in (table.namespace, table.name) if part is not None)
        rows = self.execute(f"SELECT {names} FROM {path} LIMIT {_SAMPLED_ROWS}").rows
        return table.with_samples(list(zip(*rows, strict=True)), self._samples) if rows else table

    def execute(self, sql: str) -> Execution:
        return self._worker.execute(self.location, sql)


def _files(folder: Path) -> dict[str, Path]:
    """NAME.sqlite, or NAME/NAME.sqlite as in Spider and BIRD. A database wins over its DDL."""
    found: dict[str, Path] = {}
    try:
        entries = sorted(folder.iterdir())
        for suffix in SUFFIXES:
            for entry in entries:
                if (inner := entry / (entry.name + suffix)).is_file():
                    found.setdefault(entry.name, inner)
                elif entry.suffix.lower() == suffix and entry.is_file():
                    found.setdefault(entry.stem, entry)
    except OSError as error:
        raise DataError(f"Cannot read {error.filename}: {error.strerror}.") from error
    if not found:
        raise DataError(
            f"The folder {folder} holds no database. It needs files named DB_ID.sqlite or "
            f"DB_ID/DB_ID.sqlite (or {', '.join(SUFFIXES[1:])})."
        )
    return found


class Catalog:
    """One file or URL answers for every `db_id`; a folder has a database for each."""

    def __init__(
        self,
        location: Location,
        limits: QueryLimits,
        dialect: Dialect | None = None,
        samples: int = 0,
    ):
        self._location, self._dialect, self._samples = location, dialect, samples
        self._worker = QueryProcess(limits)
        self._opened: dict[Location, Database] = {}
        path = location.path
        self._files = _files(path) if path is not None and path.is_dir() else None
        self.only = None if self._files else self._open(location)

    @property
    def needs_db_id(self) -> bool:
        return len(self._files or ()) > 1

    @property
    def paths(self) -> list[Path]:
        """The files that no output may replace."""
        return list(filter(None, self._files.values() if self._files else [self._location.path]))

    def _open(self, location: Location) -> Database:
        if location not in self._opened:
            self._opened[location] = Database(location, self._worker, self._dialect, self._samples)
        return self._opened[location]

    def database(self, db_id: object) -> Database:
        """Raises DataError where there is none."""
        if not self._files:
            return self._open(self._location)
        if db_id is None or db_id == "":
            if self.needs_db_id:
                raise DataError(
                    f"The row has no db_id, and {self._location} has several databases."
                )
            (db_id,) = self._files
        if str(db_id) not in self._files:
            raise DataError(f"There is no database {db_id!r} in {self._location}.")
        return self._open(Location(self._files[str(db_id)]))

    def close(self) -> None:
        self._worker.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
