"""Where results go: a file that appears only when it is whole, or standard output."""

import contextlib
import os
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO

from beamkit.errors import DataError, UsageError


def check_output(path: Path, inputs: Iterable[str | Path | None]) -> None:
    if path.is_dir():
        raise UsageError(f"{path} is a folder. Name a file to write.")
    for name in inputs:
        if name and path.is_file() and Path(name).exists() and path.samefile(name):
            raise UsageError(f"Writing {path} would replace {name}, which this job uses.")
        if name and not path.exists() and path.resolve() == Path(name).resolve():
            raise UsageError(f"{path} is named twice. Give each output a file of its own.")


@contextlib.contextmanager
def _standard_output() -> Iterator[IO[bytes]]:
    """Keeps standard output for results: whatever a library prints meanwhile goes to stderr."""
    try:
        descriptor = sys.stdout.fileno()
    except (OSError, ValueError):  # it has been replaced, as under a test runner
        results = sys.stdout.buffer
        with contextlib.redirect_stdout(sys.stderr):
            yield results
        return
    sys.stdout.flush()
    with os.fdopen(os.dup(descriptor), "wb") as file:
        os.dup2(sys.stderr.fileno(), descriptor)
        try:
            yield file
        finally:
            sys.stdout.flush()
            os.dup2(file.fileno(), descriptor)


@contextlib.contextmanager
def _atomic(path: Path) -> Iterator[IO[bytes]]:
    if path.exists() and not path.is_file():  # a pipe or a device must not be replaced
        with path.open("wb") as file:
            yield file
        return
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.partial")
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


@contextlib.contextmanager
def open_output(path: Path | None) -> Iterator[IO[bytes]]:
    try:
        with _standard_output() if path is None else _atomic(path) as file:
            yield file
    except BrokenPipeError:
        raise
    except OSError as error:
        reason = error.strerror or error
        raise DataError(f"Cannot write {path or 'to standard output'}: {reason}.") from error
