"""Parquet, Arrow and `datasets`."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from beamkit.data.source import CHUNK_ROWS, Source, from_batches
from beamkit.errors import DataError, first_line


def parquet_source(path: str, limit: int | None, name: str | None = None) -> Source:
    name = name or path
    try:
        file = pq.ParquetFile(path, pre_buffer=False, buffer_size=2**20)
    except (pa.ArrowException, OSError) as error:
        raise DataError(f"Cannot read {name} as Parquet: {first_line(error)}") from error
    total = file.metadata.num_rows
    return from_batches(
        name, file.schema_arrow, total, lambda: file.iter_batches(CHUNK_ROWS), limit
    )


def _open_arrow(path: str) -> tuple[pa.Schema, Iterator[pa.RecordBatch]]:
    """Either IPC format: files, as pyarrow writes them, or streams, as `datasets` does."""
    with Path(path).open("rb") as head:
        is_file = head.read(6) == b"ARROW1"
    if not is_file:
        stream = pa.ipc.open_stream(pa.OSFile(path))
        return stream.schema, iter(stream)
    file = pa.ipc.open_file(pa.OSFile(path))
    return file.schema, map(file.get_batch, range(file.num_record_batches))


def arrow_source(path: str, limit: int | None, name: str | None = None) -> Source:
    name = name or path
    try:
        schema, batches = _open_arrow(path)
        total = sum(map(len, batches))
    except (pa.ArrowException, OSError) as error:
        raise DataError(f"Cannot read {name} as Arrow: {first_line(error)}") from error
    return from_batches(name, schema, total, lambda: _open_arrow(path)[1], limit)


def table_source(table: pa.Table, limit: int | None = None) -> Source:
    return from_batches("The table", table.schema, len(table), lambda: [table], limit)


def dataset_source(name: str, data: Any, split: str | None, limit: int | None) -> Source:
    """From a `Dataset`, or a `DatasetDict` with one split or a named one."""
    if isinstance(data, dict):
        split = split or (next(iter(data)) if len(data) == 1 else None)
        if split not in data:
            raise DataError(
                f"{name} has the splits {', '.join(data)}. Name one with --dataset-split."
            )
        data = data[split]
    elif split is not None:
        raise DataError(f"{name} has no splits, so --dataset-split does not apply.")
    tables = data.with_format("arrow")
    return from_batches(name, data.data.schema, len(data), lambda: tables.iter(CHUNK_ROWS), limit)


def load_dataset(name: str, config: str | None) -> Any:
    """A folder that `save_to_disk` wrote, or `hf:NAME`."""
    import datasets

    try:
        if name.startswith("hf:"):
            return datasets.load_dataset(name.removeprefix("hf:"), config)
        return datasets.load_from_disk(name)
    except Exception as error:  # the hub's, the file system's, or a builder's own
        raise DataError(f"Cannot load the dataset {name}: {first_line(error)}") from error
