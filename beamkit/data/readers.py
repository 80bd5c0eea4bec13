"""Opening an input, whatever it is."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

from beamkit.data import columnar
from beamkit.data.json_rows import json_rows, jsonl_rows
from beamkit.data.lines import STDIN, read_lines
from beamkit.data.source import Source, chunked, from_records
from beamkit.errors import DataError, UsageError

_TEXT_SCHEMA = pa.schema([("text", pa.string())])


@dataclass(frozen=True)
class ReadOptions:
    limit: int | None = None
    dataset_config: str | None = None
    dataset_split: str | None = None


def _text_source(path: str, limit: int | None) -> Source:
    def lines() -> Iterator[str]:
        return itertools.islice(read_lines(path), limit)

    rereadable = path != STDIN and Path(path).is_file()
    total = sum(1 for _ in lines()) if rereadable else None
    return Source(
        path,
        ["text"],
        {"text": True},
        total,
        lambda: chunked({"text": t} for t in lines()),
        _TEXT_SCHEMA,
    )


def open_source(name: str, options: ReadOptions = ReadOptions()) -> Source:
    """A file with a suffix that is not known, such as `news.en`, is text."""
    path, limit = Path(name), options.limit
    if options.dataset_config is not None and not name.startswith("hf:"):
        raise UsageError("--dataset-config applies only to an input of the form hf:NAME.")
    if name.startswith("hf:") or path.is_dir():
        data = columnar.load_dataset(name, options.dataset_config)
        return columnar.dataset_source(name, data, options.dataset_split, limit)
    if options.dataset_split is not None:
        raise UsageError("--dataset-split applies only to hf:NAME or a saved dataset's folder.")
    if name != STDIN and not path.exists():
        raise DataError(f"There is no file {name}.")
    match path.suffix.lower():
        case ".parquet":
            return columnar.parquet_source(name, limit)
        case ".arrow" | ".feather":
            return columnar.arrow_source(name, limit)
        case ".jsonl" | ".ndjson":
            return from_records(name, lambda: jsonl_rows(name, read_lines(name)), limit)
        case ".json":
            return from_records(name, lambda: json_rows(name, read_lines(name)), limit)
        case ".csv" | ".tsv" | ".xlsx" | ".gz":
            raise DataError(f"{path.suffix} files are not read. Use text, JSONL, Parquet or Arrow.")
    return _text_source(name, limit)
