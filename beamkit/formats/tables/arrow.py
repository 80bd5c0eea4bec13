"""Parquet and Arrow files."""

import itertools
from collections.abc import Iterable, Iterator
from typing import IO

import pyarrow as pa
import pyarrow.parquet as pq

from beamkit.errors import DataError, first_line
from beamkit.formats.file import File
from beamkit.formats.results import Results
from beamkit.formats.source import CHUNK_ROWS, Source, arrow_errors, from_batches
from beamkit.formats.spool import Spool

_ROW_GROUP_CHUNKS = 32


def _open(file: File) -> tuple[pa.Schema, Iterable[pa.RecordBatch]]:
    if file.format == "parquet":
        parquet = pq.ParquetFile(file.path, pre_buffer=False, buffer_size=2**20)
        return parquet.schema_arrow, parquet.iter_batches(CHUNK_ROWS)
    if next(file.blocks(), b"").startswith(b"ARROW1"):
        ipc = pa.ipc.open_file(pa.OSFile(file.path))
        return ipc.schema, map(ipc.get_batch, range(ipc.num_record_batches))
    stream = pa.ipc.open_stream(pa.OSFile(file.path))  # as `datasets` writes them
    return stream.schema, stream


def read(file: File) -> Source:
    problem, limit, total = (
        f"Cannot read {file.name} as {file.format.title()}",
        file.options.limit,
        0,
    )
    with arrow_errors(problem):
        schema, batches = _open(file)

    def counted() -> Iterator[pa.RecordBatch]:
        nonlocal total
        with arrow_errors(problem):
            for batch in batches:
                yield batch
                total += len(batch)
                if limit is not None and total >= limit:
                    total = limit
                    return

    kept = Spool(counted())
    return from_batches(file.name, schema, total, kept)


def write(file: IO[bytes], results: Results) -> None:
    schema, writer_type = results.schema(), pq.ParquetWriter
    if results.format == "arrow":
        # An Arrow file has one dictionary for a column, and the input's chunks may each have one.
        writer_type = pa.ipc.new_file
        schema = pa.schema(
            field.with_type(field.type.value_type) if pa.types.is_dictionary(field.type) else field
            for field in schema
        )
    try:
        writer = writer_type(file, schema.with_metadata({"beamkit": results.description}))
    except pa.ArrowException as error:
        raise DataError(f"{first_line(error)} Write .jsonl instead.") from error
    tables = itertools.starmap(results.table, results.chunks)
    with writer:
        while group := list(itertools.islice(tables, _ROW_GROUP_CHUNKS)):
            writer.write_table(pa.concat_tables(group).cast(schema))
