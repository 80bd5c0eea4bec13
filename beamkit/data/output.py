"""Where results go: a file that appears only when it is whole, or standard output."""

import contextlib
import os
import shutil
import sys
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import IO

import filelock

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


def is_regular(path: Path | None) -> bool:
    """Whether output there is a file of its own, and no pipe or device."""
    if path is None or path.absolute().is_relative_to("/dev/fd") or path == Path("/dev/stdout"):
        return False
    return path.is_file() or not path.exists()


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
def _atomic(path: Path, written: Callable[[], None]) -> Iterator[IO[bytes]]:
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
        written()


@contextlib.contextmanager
def open_output(
    path: Path | None, written: Callable[[], None] = lambda: None
) -> Iterator[IO[bytes]]:
    """`written` is called once a file is in its place, before another run may write it."""
    try:
        with _standard_output() if path is None else _atomic(path, written) as file:
            yield file
    except BrokenPipeError:
        raise
    except OSError as error:
        reason = error.strerror or error
        raise DataError(f"Cannot write {path or 'to standard output'}: {reason}.") from error
