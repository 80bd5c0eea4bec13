"""PostgreSQL: a cursor in a read-only transaction that is always rolled back."""

import contextlib
import os
import re
from collections.abc import Iterator
from typing import Any

from beamkit.errors import RowError, first_line, import_extra
from beamkit.sql.backends.base import Backend, Unavailable, assemble
from beamkit.sql.limits import QueryLimits, Rows
from beamkit.sql.location import Location
from beamkit.sql.schema import Table

_RELATIONS = """
    WITH relations AS (
        SELECT c.oid, CASE WHEN NOT pg_table_is_visible(c.oid) THEN nspname END AS space, relname
        FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
        WHERE relkind IN ('r', 'p', 'v', 'm', 'f') AND NOT relispartition
            AND nspname !~ '^pg_' AND nspname <> 'information_schema'
            AND has_schema_privilege(n.oid, 'USAGE'))"""
_COLUMNS = f"""{_RELATIONS}
    SELECT space, relname, attname, format_type(atttypid, atttypmod),
        col_description(r.oid, attnum), ARRAY(
            SELECT enumlabel FROM pg_enum WHERE enumtypid IN (t.oid, typelem, typbasetype)
            ORDER BY enumsortorder)
    FROM relations r JOIN pg_attribute ON attrelid = r.oid JOIN pg_type t ON t.oid = atttypid
    WHERE attnum > 0 AND NOT attisdropped AND has_column_privilege(r.oid, attnum, 'SELECT')
    ORDER BY space NULLS FIRST, relname, attnum"""
_COMMENTS = f"{_RELATIONS} SELECT space, relname, obj_description(oid, 'pg_class') FROM relations"
_NAMES = """ARRAY(
    SELECT attname FROM unnest({}) WITH ORDINALITY AS k(number, place)
    JOIN pg_attribute ON attrelid = {} AND attnum = number ORDER BY place)"""
# A foreign key of a partition is shown as its table's.
_KEYS = f"""{_RELATIONS}
    SELECT own.space, own.relname, {_NAMES.format("conkey", "conrelid")},
        other.space, other.relname, {_NAMES.format("confkey", "confrelid")}
    FROM pg_constraint JOIN relations own ON own.oid
            = coalesce(CASE contype WHEN 'f' THEN pg_partition_root(conrelid)::oid END, conrelid)
        LEFT JOIN relations other ON other.oid = confrelid
    WHERE contype = 'p' OR (contype = 'f' AND other.oid IS NOT NULL) ORDER BY conname"""
# A read-only transaction does not stop a function from reading a file, changing a setting (the
# role, for one) or ending another session. The server marks all such functions volatile.
_VOLATILE = """
    SELECT DISTINCT lower(proname) FROM pg_proc JOIN pg_language l ON l.oid = prolang
    WHERE provolatile = 'v' AND (lanname IN ('internal', 'c') OR proname ~ '^pg_')
        AND NOT 'internal'::regtype = ANY(proargtypes)
        AND proname NOT IN ('random', 'clock_timestamp', 'timeofday', 'gen_random_uuid')"""
_READER_ROLE_SINCE = 140000


class Postgres(Backend):
    def __init__(self, location: Location, limits: QueryLimits):
        super().__init__(location, limits)
        self._psycopg = import_extra("psycopg", "postgres")
        self._connect()

    def _connect(self) -> None:
        settings = self._psycopg.conninfo.conninfo_to_dict(self._location.url)
        settings.setdefault("connect_timeout", os.environ.get("PGCONNECT_TIMEOUT", "10"))
        settings |= {"client_encoding": "UTF8", "fallback_application_name": "beamkit"}
        self._connection = connection = self._psycopg.connect(**settings)
        connection.read_only = True
        status = connection.info.parameter_status
        # The planner may give work_mem to several nodes of a query at once.
        self._settings = [
            f"statement_timeout = {int(self._limits.timeout * 1000) + 500}",
            f"lock_timeout = {int(self.lock_wait * 1000) + 1}",
            f"work_mem = {min(self._limits.memory // 4096, 2**16)}",
        ]
        if status("is_superuser") == "on":
            self._settings.append(
                f"temp_file_limit = {min(self._limits.memory // 1024, 2**31 - 1)}"
            )
            if connection.info.server_version >= _READER_ROLE_SINCE:
                self._settings.append("ROLE pg_read_all_data")
        if status("server_encoding") == "SQL_ASCII":
            self._take_any_bytes()
        for name in ("date", "time", "timetz", "timestamp", "timestamptz", "interval"):
            self._take_any_time(connection.adapters.types[name].oid)
        with self._transaction():
            self._volatile = {name for (name,) in connection.execute(_VOLATILE)}

    def _take_any_time(self, oid: int) -> None:
        """What Python's types cannot hold, such as infinity or a year BC, stays text."""
        psycopg, adapters = self._psycopg, self._connection.adapters
        usual = adapters.get_loader(oid, psycopg.pq.Format.TEXT)(oid, self._connection)

        class Lenient(psycopg.adapt.Loader):  # type: ignore[name-defined]
            def load(self, data: Any) -> Any:
                try:
                    return usual.load(data)
                except (psycopg.DataError, NotImplementedError, OverflowError):
                    return bytes(data).decode()

        adapters.register_loader(oid, Lenient)

    def _take_any_bytes(self) -> None:
        """Such a server stores bytes unchecked, and would refuse to send bad ones as UTF-8."""

        class Lenient(self._psycopg.adapt.Loader):  # type: ignore[name-defined]
            def load(self, data: Any) -> str:
                return bytes(data).decode(errors="surrogateescape")

        for name in ("text", "varchar", "bpchar", "name"):
            self._connection.adapters.register_loader(name, Lenient)
        self._settings.append("client_encoding = 'SQL_ASCII'")

    @contextlib.contextmanager
    def _transaction(self) -> Iterator[None]:
        if self._connection.closed:
            self._connect()
        with self._connection.transaction(force_rollback=True):
            self._connection.execute("; ".join(f"SET LOCAL {one}" for one in self._settings))
            yield

    def tables(self) -> list[Table]:
        with self._transaction():
            run = self._connection.execute
            return assemble(*(run(sql).fetchall() for sql in (_COLUMNS, _KEYS, _COMMENTS)))

    def fetch(self, sql: str, count: int) -> Rows:
        # Any word at all, so that this does not rest on reading the query as the server will.
        if named := sorted(self._volatile.intersection(re.findall(r"\w+", sql.lower()))):
            raise RowError(f"{named[0]} can act outside the query, so it is not run.")
        if 'u&"' in sql.lower():
            raise RowError('A name with Unicode escapes (U&"...") is not run. Spell it out.')
        try:
            # DECLARE takes a single query and nothing else, and FETCH computes no more than asked.
            with self._transaction(), self._connection.cursor("beamkit") as cursor:
                return Rows.of(cursor.execute(sql.encode()), count)
        except self._psycopg.Error as error:
            if error.sqlstate in ("53200", "53400"):  # memory, or temp_file_limit
                raise MemoryError from error
            if error.sqlstate == "55P03":
                raise Unavailable.locked() from error
            if self._connection.closed:
                raise Unavailable(first_line(error)) from error
            raise

    def interrupt(self) -> None:
        self._connection.cancel_safe(timeout=1)

    def close(self) -> None:
        self._connection.close()
