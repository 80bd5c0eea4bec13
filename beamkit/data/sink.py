"""Choosing a result format, and writing it, gzipped or not."""

import contextlib
import gzip
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import IO, Any, cast

from beamkit.data import table_writers, writers
from beamkit.data.formats import BINARY_FORMATS, OUTPUT_FORMATS, format_of, is_gzipped
from beamkit.data.results import ResultColumns
from beamkit.data.source import Source
from beamkit.data.writers import Writer
from beamkit.errors import UsageError

_WRITERS: dict[str, type[Writer]] = {
    "text": writers.TextWriter,
    "moses": writers.MosesWriter,
    "json": writers.JsonWriter,
    "jsonl": writers.JsonlWriter,
    "parquet": writers.ParquetWriter,
    "arrow": writers.ArrowWriter,
    "csv": table_writers.CsvWriter,
    "tsv": table_writers.TsvWriter,
    "xlsx": table_writers.XlsxWriter,
}
# Text under such a name would mislead whatever opens it.
_NOT_WRITTEN = (".xls", ".ods", ".zip", ".bz2", ".xz", ".zst", ".docx", ".pdf")


def writer_for(
    output: Path | None, source: Source, columns: ResultColumns, format: str | None = None
) -> Writer:
    """By `format`, or else by the output's suffix."""
    if format not in (None, *OUTPUT_FORMATS):
        raise UsageError(f"--format must be one of {', '.join(OUTPUT_FORMATS)}; got {format!r}.")
    if format is None and output and output.suffix.lower() in _NOT_WRITTEN:
        raise UsageError(f"{output.suffix} files are not written. Use .txt, .csv, .xlsx or .jsonl.")
    format = format or (format_of(output) if output else "text")
    if output and is_gzipped(output) and format in BINARY_FORMATS:
        raise UsageError(f"{format} files are not gzipped. Leave .gz out of {output}.")
    return _WRITERS[format](source, columns)


@contextlib.contextmanager
def writing(
    writer: Writer, file: IO[bytes], output: Path | None, metadata: Mapping[str, Any]
) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        if output and is_gzipped(output):
            # With no name or time in it, the same results give the same bytes.
            packed = gzip.GzipFile("", "wb", 6, file, mtime=0)
            file = cast(IO[bytes], stack.enter_context(packed))
        writer.start(file, metadata)
        try:
            yield
            writer.finish()
        except BaseException:
            writer.abandon()
            raise
