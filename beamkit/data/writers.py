"""Result formats. Each writes to a stream that it neither opens nor closes."""

import base64
import contextlib
import datetime
import json
import re
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import IO, Any

import pyarrow as pa
import pyarrow.parquet as pq

from beamkit.data.results import FORMAT_VERSION, Outcome, ResultColumns
from beamkit.data.source import Chunk, Source
from beamkit.errors import DataError, first_line

_LINE_BREAK = re.compile(r"\r\n|[\n\r\v\f\x1c-\x1e\x85\u2028\u2029]")
_ROW_GROUP_BYTES = 8 * 2**20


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

    def abandon(self) -> None:  # noqa: B027
        """Release whatever it holds, where the job has failed."""

    def _text(self, text: str) -> None:
        # Half of a surrogate pair, which JSON input can hold, is written as JSON's own escape.
        self._file.write(text.encode(errors="backslashreplace"))

    def _lines(self, lines: Sequence[str]) -> None:
        self._text("".join(f"{line}\n" for line in lines))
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


class MosesWriter(Writer):
    """`row ||| text ||| features ||| score`, with rows counted from 0. Every row has a line."""

    _written = 0

    def write(self, chunk: Chunk, outcomes: Sequence[Outcome]) -> None:
        lines = []
        for index, outcome in enumerate(outcomes, self._written):
            unsearched = {"text": outcome.prediction or "", "logprob": 0.0, "score": 0.0}
            for one in outcome.nbest or [unsearched]:
                text = one_line(one["text"]).replace("|||", "&#124;" * 3)
                features = f"logprob= {one['logprob']:.6f}"
                lines.append(f"{index} ||| {text} ||| {features} ||| {one['score']:.6f}")
        self._written += len(outcomes)
        self._lines(lines)


def json_text(value: Any) -> str:
    text = json.dumps(value, ensure_ascii=False, default=plain_value)
    # Some readers end a line at these, which JSON allows unescaped.
    return _LINE_BREAK.sub(lambda match: f"\\u{ord(match[0]):04x}", text)


class RowWriter(Writer):
    """For formats that hold the input's columns too."""

    def __init__(self, source: Source, columns: ResultColumns):
        super().__init__(source, columns)
        columns.check_free(source)


class JsonlWriter(RowWriter):
    def write(self, chunk: Chunk, outcomes: Sequence[Outcome]) -> None:
        self._lines([json_text(row) for row in self._columns.rows(chunk, outcomes)])


class JsonWriter(RowWriter):
    """An array, one row a line."""

    _before = "["

    def write(self, chunk: Chunk, outcomes: Sequence[Outcome]) -> None:
        for row in self._columns.rows(chunk, outcomes):
            self._text(f"{self._before}\n{json_text(row)}")
            self._before = ","

    def finish(self) -> None:
        self._lines(["[]" if self._before == "[" else "\n]"])


class _ColumnarWriter(RowWriter):
    def __init__(self, source: Source, columns: ResultColumns):
        super().__init__(source, columns)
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

    def abandon(self) -> None:
        with contextlib.suppress(OSError, pa.ArrowException):
            self._writer.close()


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
