"""Result formats. Each writes to a stream that it neither opens nor closes."""

import base64
import datetime
import json
import re
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import IO, Any

import pyarrow as pa
import pyarrow.parquet as pq

from beamkit.data.results import FORMAT_VERSION, Outcome, ResultColumns
from beamkit.data.source import Chunk, Source
from beamkit.errors import DataError, UsageError, first_line

_LINE_BREAK = re.compile(r"\r\n|[\n\r\v\f\x1c-\x1e\x85\u2028\u2029]")
_ROW_GROUP_BYTES = 16 * 2**20


def one_line(text: str) -> str:
    return _LINE_BREAK.sub(" ", text)


class Writer(ABC):
    """Made before the model loads, so that it can refuse an input that it could not write."""

    def __init__(self, source: Source, columns: ResultColumns):
        self._source, self._columns = source, columns

    def start(self, file: IO[bytes], metadata: Mapping[str, Any]) -> None:
        self._file = file

    @abstractmethod
    def write(self, chunk: Chunk, outcomes: Sequence[Outcome]) -> None: ...

    def finish(self) -> None:
        self._file.flush()

    def _lines(self, lines: Sequence[str]) -> None:
        # Half of a surrogate pair, which JSON input can hold, is written as JSON's own escape.
        self._file.write("".join(f"{line}\n" for line in lines).encode(errors="backslashreplace"))
        self._file.flush()


class TextWriter(Writer):
    """One line for each row. A line break becomes a space, and a failed row an empty line."""

    def write(self, chunk: Chunk, outcomes: Sequence[Outcome]) -> None:
        self._lines([one_line(outcome.prediction or "") for outcome in outcomes])


def plain_value(value: Any) -> str:
    """For what Arrow has and JSON lacks."""
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    return value.isoformat() if isinstance(value, datetime.date | datetime.time) else str(value)


class JsonlWriter(Writer):
    def __init__(self, source: Source, columns: ResultColumns):
        super().__init__(source, columns)
        columns.check_free(source)

    def write(self, chunk: Chunk, outcomes: Sequence[Outcome]) -> None:
        rows = self._columns.rows(chunk, outcomes)
        lines = [json.dumps(row, ensure_ascii=False, default=plain_value) for row in rows]
        # Some readers end a line at these, which JSON allows unescaped.
        self._lines([_LINE_BREAK.sub(lambda m: f"\\u{ord(m[0]):04x}", line) for line in lines])


class _ColumnarWriter(Writer):
    def __init__(self, source: Source, columns: ResultColumns):
        super().__init__(source, columns)
        columns.check_free(source)
        self._schema = source.arrow_schema()
        self._pending: list[pa.Table] = []

    @abstractmethod
    def _open(self, file: Any, schema: pa.Schema) -> Any: ...

    def _check(self) -> None:
        try:
            self._open(pa.BufferOutputStream(), self._schema).close()
        except pa.ArrowException as error:
            raise DataError(f"{first_line(error)} Write .jsonl instead.") from error

    def start(self, file: IO[bytes], metadata: Mapping[str, Any]) -> None:
        super().start(file, metadata)
        record = json.dumps({"format_version": FORMAT_VERSION, **metadata}, default=str)
        schema = pa.schema([*self._schema, *self._columns.fields], {"beamkit": record})
        self._writer = self._open(file, schema)

    def write(self, chunk: Chunk, outcomes: Sequence[Outcome]) -> None:
        self._pending.append(self._columns.table(chunk, self._schema, outcomes))
        if sum(table.nbytes for table in self._pending) >= _ROW_GROUP_BYTES:
            self._flush()

    def _flush(self) -> None:
        if self._pending:
            self._writer.write_table(pa.concat_tables(self._pending))
            self._pending = []

    def finish(self) -> None:
        self._flush()
        self._writer.close()
        super().finish()


class ParquetWriter(_ColumnarWriter):
    def __init__(self, source: Source, columns: ResultColumns):
        super().__init__(source, columns)
        self._check()

    def _open(self, file: Any, schema: pa.Schema) -> Any:
        return pq.ParquetWriter(file, schema)


class ArrowWriter(_ColumnarWriter):
    def __init__(self, source: Source, columns: ResultColumns):
        super().__init__(source, columns)
        # An Arrow file has one dictionary for a column, and the input's chunks may each have one.
        self._schema = pa.schema(
            field.with_type(field.type.value_type) if pa.types.is_dictionary(field.type) else field
            for field in self._schema
        )

    def _open(self, file: Any, schema: pa.Schema) -> Any:
        return pa.ipc.new_file(file, schema)


_WRITERS: dict[str, type[Writer]] = {
    ".jsonl": JsonlWriter,
    ".ndjson": JsonlWriter,
    ".parquet": ParquetWriter,
    ".arrow": ArrowWriter,
}
_NOT_WRITTEN = (".json", ".csv", ".tsv", ".xlsx", ".gz", ".feather")


def writer_for(output: Path | None, source: Source, columns: ResultColumns) -> Writer:
    """By the output's suffix. One that is not known, such as `news.de`, is text."""
    suffix = output.suffix.lower() if output else ""
    if suffix in _NOT_WRITTEN:
        raise UsageError(f"{suffix} files are not written. Use .txt, {', '.join(_WRITERS)}.")
    return _WRITERS.get(suffix, TextWriter)(source, columns)
