"""An input as a stream of chunks. Each chunk keeps its rows in the form in which they came."""

import itertools
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import pyarrow as pa

from beamkit.errors import DataError, first_line

CHUNK_ROWS = 256
MAX_NESTING = 50

Row = Mapping[str, Any]
Chunk: TypeAlias = list[Row] | pa.Table

_CONVERSION_ERRORS = (pa.ArrowException, OverflowError, UnicodeError)


def as_rows(chunk: Chunk) -> list[Row]:
    if isinstance(chunk, list):
        return chunk
    try:
        return list(chunk.to_pylist())
    except (*_CONVERSION_ERRORS, ValueError) as error:
        raise DataError(
            f"The input has a value that cannot be read: {first_line(error)}"
        ) from error


def as_table(chunk: Chunk, schema: pa.Schema) -> pa.Table:
    return pa.Table.from_pylist(chunk, schema) if isinstance(chunk, list) else chunk.cast(schema)


def chunked(rows: Iterable[Row]) -> Iterator[Chunk]:
    stream = iter(rows)
    while chunk := list(itertools.islice(stream, CHUNK_ROWS)):
        yield chunk


@dataclass(frozen=True)
class Source:
    name: str
    columns: Sequence[str]
    # Dotted paths, such as `translation.en`, and whether each can hold text.
    fields: Mapping[str, bool]
    total: int | None  # None for a stream, which can be read only once
    chunks: Callable[[], Iterator[Chunk]]
    schema: pa.Schema | None = None  # where the format declares one
    notes: Sequence[str] = ()  # what was assumed in reading it, for its user to see
    keeps: object = None  # a temporary copy, which must last as long as this does

    def __post_init__(self) -> None:
        if repeated := [name for name, count in Counter(self.columns).items() if count > 1]:
            raise DataError(f"{self.name} has two columns named {repeated[0]!r}. Rename one.")

    def arrow_schema(self) -> pa.Schema:
        """The declared schema, or the narrowest one that holds every row."""
        if self.schema is not None:
            return self.schema.remove_metadata()
        schema = pa.schema([(name, pa.null()) for name in self.columns])
        for chunk in self.chunks():
            for name in self.columns:
                try:
                    kind = pa.array([row.get(name) for row in as_rows(chunk)]).type
                    own = pa.schema([(name, kind)])
                    schema = pa.unify_schemas([schema, own], promote_options="permissive")
                except _CONVERSION_ERRORS as error:
                    raise DataError(
                        f"The column {name!r} of {self.name} has no one Arrow type "
                        f"({first_line(error)}). Write .jsonl, or make its values alike."
                    ) from error
        return schema


def too_deep(where: str) -> DataError:
    return DataError(f"{where}: values are nested more than {MAX_NESTING} deep, the limit.")


def _is_shallow(row: Row) -> bool:
    level: list[Any] = [row]
    for _ in range(MAX_NESTING):
        inner = (v for one in level for v in (one.values() if isinstance(one, Mapping) else one))
        if not (level := [value for value in inner if isinstance(value, dict | list)]):
            return True
    return False


def _record_fields(row: Row, fields: dict[str, bool], prefix: str = "") -> None:
    for name, value in row.items():
        path = f"{prefix}{name}"
        if isinstance(value, Mapping):
            _record_fields(value, fields, f"{path}.")
        else:
            fields[path] = fields.get(path, False) or isinstance(value, str)


def from_records(name: str, records: Callable[[], Iterator[Row]], limit: int | None) -> Source:
    """Reads all of the input once, so that a fault in it is found before any work is done."""
    columns: dict[str, None] = {}
    fields: dict[str, bool] = {}
    total = 0
    for row in itertools.islice(records(), limit):
        total += 1
        if not _is_shallow(row):
            raise too_deep(f"{name}, row {total}")
        columns.update(dict.fromkeys(row))
        _record_fields(row, fields)
    return Source(
        name, list(columns), fields, total, lambda: chunked(itertools.islice(records(), total))
    )


def _schema_fields(fields: Iterable[pa.Field], prefix: str = "") -> dict[str, bool]:
    found: dict[str, bool] = {}
    for field in fields:
        kind = field.type.value_type if pa.types.is_dictionary(field.type) else field.type
        if pa.types.is_struct(kind):
            found |= _schema_fields(kind, f"{prefix}{field.name}.")
        else:
            found[prefix + field.name] = kind in (pa.string(), pa.large_string(), pa.string_view())
    return found


def from_batches(
    name: str,
    schema: pa.Schema,
    total: int,
    batches: Callable[[], Iterable[pa.RecordBatch | pa.Table]],
    limit: int | None,
) -> Source:
    total = total if limit is None else min(total, limit)

    def chunks() -> Iterator[Chunk]:
        left = total
        try:
            for batch in batches():
                table = pa.table(batch).slice(0, left)
                for start in range(0, len(table), CHUNK_ROWS):
                    yield table.slice(start, CHUNK_ROWS)
                if not (left := left - len(table)):
                    return
        except (pa.ArrowException, OSError) as error:
            raise DataError(f"Cannot read {name}: {first_line(error)}") from error

    return Source(name, schema.names, _schema_fields(schema), total, chunks, schema)
