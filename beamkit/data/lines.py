"""Text files, plain or gzipped, in any encoding. Only LF and CRLF end a line."""

import codecs
import contextlib
import gzip
import io
import itertools
import sys
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, Any

from beamkit.data.encoding import detect_encoding, evident_encoding
from beamkit.errors import DataError

STDIN = "-"
MAX_ROW_CHARACTERS = 16_000_000

_BLOCK_BYTES = 2**16
_GZIP = b"\x1f\x8b"


def is_stream(path: str) -> bool:
    """Whether it can be read only once."""
    return path == STDIN or not Path(path).is_file()


def too_large(where: str) -> DataError:
    return DataError(
        f"{where} is longer than {MAX_ROW_CHARACTERS:,} characters, the limit for a row. "
        "Cut it into several rows."
    )


def read_blocks(path: str) -> Iterator[bytes]:
    """The bytes, unpacked if they are gzipped."""
    try:
        with contextlib.ExitStack() as stack:
            raw: Any = sys.stdin.buffer
            if path != STDIN:
                raw = stack.enter_context(Path(path).open("rb"))
            if not hasattr(raw, "peek"):  # stdin has been replaced, as under a test runner
                raw = io.BufferedReader(io.BytesIO(raw.read()))
            file: IO[bytes] | gzip.GzipFile = raw
            if raw.peek(2).startswith(_GZIP):
                file = stack.enter_context(gzip.GzipFile(fileobj=raw))
            yield from iter(lambda: file.read(_BLOCK_BYTES), b"")
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise DataError(f"{path} is a damaged gzip file ({error}). Copy it again.") from error
    except OSError as error:
        raise DataError(f"Cannot read {path}: {error.strerror}.") from error


def file_encoding(path: str, name: str | None = None) -> str:
    return detect_encoding(name or path, lambda: read_blocks(path))


def read_text(path: str, encoding: str | None = None, name: str | None = None) -> Iterator[str]:
    """The text in pieces. `name` is what messages call the file."""
    if encoding is None and not is_stream(path):
        encoding = file_encoding(path, name)
    blocks = read_blocks(path)
    head = next(blocks, b"")
    encoding = encoding or evident_encoding(head) or "utf-8"
    lines, first = 1, True
    try:
        for text in codecs.iterdecode(itertools.chain([head], blocks), encoding):
            yield text.removeprefix("\ufeff") if first else text
            lines, first = lines + text.count("\n"), False
    except UnicodeError as error:
        if isinstance(error, UnicodeDecodeError):
            lines += error.object[: error.start].count(b"\n")
        raise DataError(
            f"{name or path}, line {lines}: not valid {encoding}. Mend that line, or name the "
            f"file's encoding, such as --encoding windows-1252."
        ) from error


def split_lines(name: str, pieces: Iterable[str], end: str = "\n") -> Iterator[str]:
    """Lines with their ends."""
    rest, count = "", 0
    for piece in pieces:
        *whole, last = piece.split(end)
        if len(rest) + len(whole[0] if whole else last) > MAX_ROW_CHARACTERS:
            raise too_large(f"{name}, line {count + 1},")
        for line in whole:
            yield rest + line + end
            rest = ""
        rest, count = rest + last, count + len(whole)
    if rest:
        yield rest


def read_lines(path: str, encoding: str | None = None, name: str | None = None) -> Iterator[str]:
    for line in split_lines(name or path, read_text(path, encoding, name)):
        yield line[:-2] if line.endswith("\r\n") else line.removesuffix("\n")
