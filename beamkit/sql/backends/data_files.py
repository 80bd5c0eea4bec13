"""CSV and Parquet files as the tables of a DuckDB database in memory."""

import csv
import glob
import io
import re
import tempfile
from pathlib import Path
from typing import Any

from beamkit.errors import DataError, first_line
from beamkit.sql.backends.duck import DuckDB
from beamkit.sql.dialects import quoted
from beamkit.sql.location import data_files

_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
# Dates in another spelling stay text, since 01/02/2025 could be either of two days.
_READ_CSV = """read_csv(?, decimal_separator = ?, header = true, skip = 0, sample_size = -1,
    comment = '', quote = '"', escape = '"',
    dateformat = '%Y-%m-%d', timestampformat = '%Y-%m-%d %H:%M:%S')"""
_CELL = r"""(?:"[^"]*"|[^",;\t|\n]+)"""
# Lines of one cell, above a line of several names and a row of several cells.
_TITLES = re.compile(
    rf"\A(?:{_CELL}[,;\t|]*\n){{1,9}}(?=(?!\d){_CELL}([,;\t|])(?![\d ]){_CELL}.*\n.*\1)"
)
_TOTALS = re.compile(r"(?i)[,;\t]*(grand )?(totals?|sum):?(?=.*[,;\t]([,;\t]|$))[-\d.,;\t]*")
_DECIMAL_COMMA = re.compile(r"(?m)(^|[;\t])-?\d+,(\d\d?|\d{4,})([;\t]|$)")


def _text(path: Path) -> str:
    from charset_normalizer import from_bytes

    match = from_bytes(path.read_bytes(), threshold=1.0, cp_isolation=_ENCODINGS).best()
    if match is None:
        raise DataError(f"{path} is not UTF-8, UTF-16 or Windows-1252. Save it as UTF-8.")
    # A spreadsheet may name its separator, and saves an empty row as separators alone.
    lines = re.sub(r"\r\n?", "\n", str(match).removeprefix("\ufeff"))
    lines = re.sub(r'\Asep=.\n|("[^"]*")|^[ ,;\t]*(?:\n|\Z)', r"\1", lines, flags=re.M)
    if not lines:
        raise DataError(f"{path} is empty. Its first row must name the columns.")
    return lines


def _table_text(path: Path) -> str:
    text = _TITLES.sub("", _text(path))
    if _TOTALS.fullmatch(last := text.rstrip("\n").rpartition("\n")[2]):
        raise DataError(
            f"{path} ends in a row of totals, which every sum would count: {last!r:.80}. Remove it."
        )
    if spaced := re.match(r"[^,;\n]+([,;]) [^,;\n]+(\1 [^,;\n]+)*\n", text):
        return re.sub(rf'("[^"]*")|({spaced[1]}) +', r"\1\2", text)
    return text


def csv_rows(path: Path) -> list[dict[str, str]]:
    return list(csv.DictReader(io.StringIO(_text(path))))


class DataFiles(DuckDB):
    """A Parquet file is read by each query. A CSV file is read once, since all of it sets types."""

    def _open(self, settings: dict[str, Any]) -> Any:
        assert self._location.path is not None
        connection = self._duckdb.connect(":memory:", config=settings)
        files = data_files(self._location.path)
        parquet = [path for path in files.values() if path.suffix.lower() == ".parquet"]
        for name, path in files.items():
            try:
                (self._view if path in parquet else self._load)(connection, quoted(name), path)
            except self._duckdb.Error as error:
                raise DataError(f"Cannot read {path}: {first_line(error)}") from error
        places = [str(path.resolve()) for path in parquet]
        allowed = ", ".join(quoted(one, "'") for at in places for one in {at, glob.escape(at)})
        connection.execute(f"SET allowed_paths = [{allowed}]")
        return connection

    def _view(self, connection: Any, table: str, path: Path) -> None:
        place = quoted(glob.escape(str(path.resolve())), "'")
        connection.execute(f"CREATE VIEW {table} AS FROM read_parquet({place})")

    def _load(self, connection: Any, table: str, path: Path) -> None:
        with tempfile.NamedTemporaryFile("w", encoding="utf-8", suffix=".csv") as copy:
            copy.write(text := _table_text(path))
            copy.flush()
            has_commas = re.match(r".*[;\t]", text) and _DECIMAL_COMMA.search(text)
            point = "," if has_commas else "."
            connection.execute(f"CREATE TABLE {table} AS FROM {_READ_CSV}", [copy.name, point])
        # Where the rows differ in length, DuckDB takes each line for one cell.
        first, *others = connection.table(table).columns
        if not others and not text.startswith('"') and (separator := re.search(r"[,;\t]", first)):
            rows = list(csv.reader(io.StringIO(text), delimiter=separator[0]))
            odd = next((row for row in rows if len(row) != len(rows[0])), rows[0])
            raise DataError(
                f"{path} has {len(rows[0])} columns, and this row has {len(odd)} cells: "
                f"{separator[0].join(odd)!r:.80}. Mend it, or remove it."
            )
