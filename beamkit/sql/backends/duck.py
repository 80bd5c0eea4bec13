"""DuckDB: a read-only file, with external access off and the configuration locked."""

from collections.abc import Sequence

from beamkit.errors import RowError, import_extra
from beamkit.sql.backends.base import NOT_A_QUERY, Backend, assemble
from beamkit.sql.limits import AnswerRow, QueryLimits
from beamkit.sql.location import Location
from beamkit.sql.schema import Table

_COLUMNS = """
    SELECT nullif(schema_name, 'main'), table_name, column_name, data_type FROM duckdb_columns()
    WHERE database_name = current_database() AND NOT internal
    ORDER BY schema_name, table_name, column_index"""
# A foreign key cannot leave its schema.
_KEYS = """
    SELECT nullif(schema_name, 'main'), table_name, constraint_column_names,
        nullif(schema_name, 'main'), referenced_table, referenced_column_names
    FROM duckdb_constraints()
    WHERE database_name = current_database() AND constraint_type IN ('PRIMARY KEY', 'FOREIGN KEY')
    ORDER BY constraint_index"""


class DuckDB(Backend):
    def __init__(self, location: Location, limits: QueryLimits):
        super().__init__(location, limits)
        self._duckdb = import_extra("duckdb", "duckdb")
        settings = {
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "python_enable_replacements": False,
            "memory_limit": f"{limits.memory}B",
            "temp_directory": "",  # or it would spill into a folder beside the database
        }
        self._connection = self._duckdb.connect(str(location.path), read_only=True, config=settings)
        self._connection.execute(
            "SET enable_progress_bar = false; SET enable_external_access = false; "
            "SET lock_configuration = true"
        )

    def tables(self) -> list[Table]:
        run = self._connection.execute
        return assemble(run(_COLUMNS).fetchall(), run(_KEYS).fetchall())

    def fetch(self, sql: str, count: int) -> Sequence[AnswerRow]:
        # A read-only database would still take temporary tables and macros, and keep them.
        statements = self._connection.extract_statements(sql)
        if [one.type for one in statements] != [self._duckdb.StatementType.SELECT]:
            raise RowError(NOT_A_QUERY)
        try:
            return list(self._connection.execute(statements[0]).fetchmany(count))
        except self._duckdb.OutOfMemoryException as error:
            raise MemoryError from error

    def interrupt(self) -> None:
        self._connection.interrupt()

    def close(self) -> None:
        self._connection.close()
