"""Opening an input, whatever it is."""

import dataclasses
import itertools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

from beamkit.data import columnar
from beamkit.data.delimited import Delimited, open_delimited
from beamkit.data.encoding import WESTERN, check_encoding
from beamkit.data.formats import BINARY_FORMATS, INPUT_FORMATS, format_of, is_gzipped
from beamkit.data.grid import Line, grid_source
from beamkit.data.json_rows import json_rows
from beamkit.data.lines import STDIN, file_encoding, is_stream, read_blocks, read_lines, read_text
from beamkit.data.source import Source, chunked, from_records
from beamkit.data.spool import Spool, ValueSpool
from beamkit.errors import DataError, UsageError

_TEXT_SCHEMA = pa.schema([("text", pa.string())])
_SIGNATURES = {b"PAR1\x15": "parquet", b"ARROW1\0": "arrow", b"PK\x03\x04": "xlsx"}
_NOT_READ = {
    b"\xd0\xcf\x11\xe0": "an old or password-protected Office file. Save it as .xlsx or .csv",
    b"%PDF-": "a PDF file. Save its text as .txt",
    b"\xfd7zXZ": "packed with xz. Unpack it, or use gzip",
    b"\x28\xb5\x2f\xfd": "packed with zstd. Unpack it, or use gzip",
    b"BZh91AY": "packed with bzip2. Unpack it, or use gzip",
}
# For each option: its flag, and the formats that it has a meaning for.
_APPLIES = {
    "dataset_config": ("--dataset-config", ("hf:NAME",)),
    "dataset_split": ("--dataset-split", ("hf:NAME", "dataset folder")),
    "format": ("--input-format", INPUT_FORMATS),
    "encoding": ("--encoding", ("text", "csv", "tsv", "json", "jsonl")),
    "delimiter": ("--delimiter", ("csv", "tsv")),
    "quotes": ("--quotes or --no-quotes", ("csv", "tsv")),
    "header_row": ("--header-row", ("csv", "tsv", "xlsx")),
    "sheet": ("--sheet", ("xlsx",)),
}


@dataclass(frozen=True)
class ReadOptions:
    """What is None is found from the input. docs/data.md defines each field."""

    limit: int | None = None
    dataset_config: str | None = None
    dataset_split: str | None = None
    format: str | None = None
    encoding: str | None = None
    delimiter: str | None = None
    quotes: bool | None = None
    header_row: int | None = None
    sheet: str | None = None

    def __post_init__(self) -> None:
        if self.format not in (None, *INPUT_FORMATS):
            listed = ", ".join(INPUT_FORMATS)
            raise UsageError(f"--input-format must be one of {listed}; got {self.format!r}.")
        if self.encoding is not None:
            check_encoding(self.encoding)
        if self.delimiter in ("tab", "\\t"):
            object.__setattr__(self, "delimiter", "\t")
        if self.delimiter is not None and (len(self.delimiter) != 1 or self.delimiter in '"\r\n'):
            raise UsageError(f"--delimiter takes one character, or tab; got {self.delimiter!r}.")

    def check_applies(self, name: str, kind: str) -> None:
        for field, (flag, kinds) in _APPLIES.items():
            if getattr(self, field) is not None and kind not in kinds:
                raise UsageError(
                    f"{flag} applies only to {', '.join(kinds)} input; {name} is read as {kind}."
                )


def _text_source(
    name: str, lines: Callable[[], Iterable[str]], limit: int | None, count: bool = True
) -> Source:
    def rows() -> Iterator[dict[str, str]]:
        return ({"text": line} for line in itertools.islice(lines(), limit))

    total = sum(1 for _ in rows()) if count else None
    return Source(name, ["text"], {"text": True}, total, lambda: chunked(rows()), _TEXT_SCHEMA)


def _text_stream(name: str, options: ReadOptions, reread: bool) -> Source:
    lines = itertools.islice(read_lines(name, options.encoding), options.limit)
    held = ValueSpool(lines) if reread else lines
    return _text_source(name, lambda: held, None, count=reread)


def _true_format(name: str, path: str, named: str) -> str:
    """A binary format is known by its first bytes, whatever the file is called."""
    head = next(read_blocks(path), b"")
    for signature, what in _NOT_READ.items():
        if head.startswith(signature):
            raise DataError(f"{name} is {what}.")
    return next((kind for mark, kind in _SIGNATURES.items() if head.startswith(mark)), named)


def _binary_source(name: str, path: str, kind: str, options: ReadOptions) -> Source:
    if kind == "parquet":
        return columnar.parquet_source(path, options.limit, name)
    if kind == "arrow":
        return columnar.arrow_source(path, options.limit, name)

    from beamkit.data.workbook import sheet_lines

    lines = ValueSpool(sheet_lines(name, path, options.sheet))  # parsing a sheet is slow
    return grid_source(
        name, lambda: itertools.starmap(Line, lines), options.header_row, options.limit, "row"
    )


def _encoded_source(name: str, path: str, kind: str, options: ReadOptions) -> Source:
    encoding = options.encoding or file_encoding(path, name)

    def text() -> Iterator[str]:
        return read_text(path, encoding, name)

    if kind == "text":
        source = _text_source(name, lambda: read_lines(path, encoding, name), options.limit)
        if source.total == 1 and options.limit is None and next(text()).count("\r") > 1:
            note = f"{name} is one row: only LF and CRLF end a line, and it has CR alone."
            source = dataclasses.replace(source, notes=(note,))
    elif kind in ("json", "jsonl"):
        source = from_records(name, lambda: json_rows(name, text(), kind == "json"), options.limit)
    else:
        usual = Delimited(name, text, "\t" if kind == "tsv" else ",")
        table = open_delimited(usual, options.delimiter, options.quotes)
        source = grid_source(name, table.lines, options.header_row, options.limit)
    if encoding == WESTERN and options.encoding is None:
        note = f"{name} is not UTF-8, and is read as {WESTERN}. --encoding names another."
        return dataclasses.replace(source, notes=(note, *source.notes))
    return source


def open_source(name: str, options: ReadOptions = ReadOptions(), reread: bool = False) -> Source:
    """Text from a pipe is read as it comes, and so only once, unless `reread` is set."""
    if name.startswith("hf:") or Path(name).is_dir():
        options.check_applies(name, "hf:NAME" if name.startswith("hf:") else "dataset folder")
        data = columnar.load_dataset(name, options.dataset_config)
        return columnar.dataset_source(name, data, options.dataset_split, options.limit)
    if name != STDIN and not Path(name).exists():
        raise DataError(f"There is no file {name}.")
    kind = options.format or format_of(Path(name))
    kind = "text" if kind == "moses" else kind
    if is_stream(name) and kind == "text":
        options.check_applies(name, kind)
        return _text_stream(name, options, reread)

    copy = Spool(read_blocks(name)) if is_stream(name) else None
    kind = _true_format(name, copy.path if copy else name, kind)
    options.check_applies(name, kind)
    if kind in BINARY_FORMATS and copy is None and is_gzipped(Path(name)):
        copy = Spool(read_blocks(name))
    opener = _binary_source if kind in BINARY_FORMATS else _encoded_source
    source = opener(name, copy.path if copy else name, kind, options)
    return dataclasses.replace(source, keeps=copy)
