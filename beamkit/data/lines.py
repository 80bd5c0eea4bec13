"""Text files, line by line. Only LF and CRLF end a line."""

import codecs
import contextlib
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from beamkit.errors import DataError

STDIN = "-"


def _open(path: str) -> contextlib.AbstractContextManager[IO[bytes]]:
    return contextlib.nullcontext(sys.stdin.buffer) if path == STDIN else Path(path).open("rb")


def read_lines(path: str) -> Iterator[str]:
    try:
        with _open(path) as file:
            for number, line in enumerate(file, 1):
                line = line.removeprefix(codecs.BOM_UTF8) if number == 1 else line
                line = line[:-2] if line.endswith(b"\r\n") else line.removesuffix(b"\n")
                try:
                    yield line.decode()
                except UnicodeDecodeError as error:
                    raise DataError(
                        f"{path}, line {number}: not UTF-8. Save it as UTF-8."
                    ) from error
    except OSError as error:
        raise DataError(f"Cannot read {path}: {error.strerror}.") from error
