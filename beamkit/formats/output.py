"""Where results go: a file that appears only when it is whole, or standard output."""

import contextlib
import gzip
import json
import os
import shutil
import sys
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import IO, Any, cast

import filelock

from beamkit.errors import DataError, UsageError
from beamkit.formats.documents import KINDS, kind_of
from beamkit.formats.tables import FORMATS, format_of, is_gzipped, suffix_of

# Text under such a name would mislead whatever opens it.
_NOT_WRITTEN = (".xls", ".ods", ".zip", ".bz2", ".xz", ".zst", ".pdf")


def _is_same_file(path: Path, other: Path) -> bool:
    try:
        is_stdin = other == Path("-")
        found = os.fstat(sys.stdin.fileno()) if is_stdin else other.stat()
        return path.is_file() and os.path.samestat(path.stat(), found)
    except (OSError, ValueError):
        return False


def check_output(path: Path | None, others: Iterable[Path | None]) -> None:
    """`others` are the files that the command reads, and those that it writes too."""
    if path is None:
        return
    try:
        exists, place = path.exists(), path.resolve()
    except (OSError, ValueError, RuntimeError) as error:
        raise DataError(f"Cannot write {path}: {error}.") from error
    if path.is_dir():
        raise UsageError(f"{path} is a folder. Name a file to write.")
    for other in filter(None, others):
        if _is_same_file(path, other):
            what = "its standard input" if other == Path("-") else other
            raise UsageError(f"Writing {path} would replace {what}, which this job uses.")
        if not exists and place == other.resolve():
            raise UsageError(f"{path} is named twice. Give each output a file of its own.")


def output_format(path: Path | None, asked: str | None) -> str:
    if asked is None and path and path.suffix.lower() in _NOT_WRITTEN:
        raise UsageError(f"{path.suffix} files are not written. Use .txt, .csv, .xlsx or .jsonl.")
    kind = kind_of(path) if path and asked is None else None
    if path and kind and not KINDS[kind].has_lines and format_of(path) == "text":
        raise UsageError(
            f"A {suffix_of(path)} file is written only as the translation of another. Name a "
            "table, such as .csv or .jsonl, or pass --format."
        )
    format = asked or (format_of(path) if path else "text")
    if path and is_gzipped(path) and FORMATS[format].is_binary:
        raise UsageError(f"{format} files are not gzipped. Leave .gz out of {path}.")
    return format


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


def is_regular(path: Path | None) -> bool:
    """Whether output there is a file of its own, and no pipe or device."""
    if path is None or path.absolute().is_relative_to("/dev/fd") or path == Path("/dev/stdout"):
        return False
    return os.path.isfile(path) or not os.path.exists(path)  # noqa: PTH110, PTH113


def beside(path: Path, kind: str) -> Path:
    """The hidden file of that kind that belongs to an output."""
    path = path.resolve()
    return path.with_name(f".{path.name}.{kind}")


@contextlib.contextmanager
def _locked(path: Path) -> Iterator[None]:
    """The system holds the lock, so it ends with its process however that ends."""
    name = beside(path, "lock")
    name.parent.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(name, timeout=0)
    try:
        lock.acquire()
        if not name.exists():  # its holder removed it just now, so this lock keeps no one out
            lock.release()
            lock.acquire()
    except filelock.Timeout:
        raise DataError(
            f"Another run is writing {path}. Wait for it, or name another output."
        ) from None
    try:
        yield
    finally:
        with contextlib.suppress(OSError):
            name.unlink()
        lock.release()


@contextlib.contextmanager
def _atomic(path: Path, written: Callable[[], None] | None) -> Iterator[IO[bytes]]:
    if not is_regular(path):  # it must not be replaced
        with path.open("ab") as file:
            yield file
        return
    partial = beside(path, "partial")
    with _locked(path):
        try:
            with partial.open("wb") as file:
                if path.exists():
                    shutil.copymode(path, partial)
                yield file
                file.flush()
                os.fsync(file.fileno())
            partial.replace(path.resolve())
        finally:
            partial.unlink(missing_ok=True)
        if written:
            written()


@contextlib.contextmanager
def open_output(
    path: Path | None, written: Callable[[], None] | None = None
) -> Iterator[IO[bytes]]:
    """`written` is called once a file is in its place, before another run may write it."""
    try:
        with _standard_output() if path is None else _atomic(path, written) as file:
            if path is None or not is_gzipped(path):
                yield file
                return
            # With no name or time in it, the same results give the same bytes.
            with gzip.GzipFile("", "wb", 6, file, mtime=0) as packed:
                yield cast(IO[bytes], packed)
    except BrokenPipeError:
        raise
    except OSError as error:
        reason = error.strerror or error
        raise DataError(f"Cannot write {path or 'to standard output'}: {reason}.") from error


@contextlib.contextmanager
def open_folder(path: Path, written: Callable[[], None]) -> Iterator[None]:
    """Keeps other runs from a folder, whose files are each opened by themselves."""
    try:
        with _locked(path):
            path.mkdir(exist_ok=True)
            yield
            written()
    except OSError as error:
        raise DataError(f"Cannot write {path}: {error.strerror or error}.") from error


def write_json(path: Path, value: Any) -> None:
    with open_output(path) as file:
        file.write(json.dumps(value, indent=2, default=str).encode() + b"\n")
