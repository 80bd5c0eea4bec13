"""The process that talks to databases, and the handle on it.

Queries run apart from the model for three reasons. A database looks at an interrupt only between
operations, and one operation can take hours. SQLite's heap limit holds for a whole process, for
good. And DuckDB's leaves out what a single function allocates. A process can simply end.
"""

import contextlib
import os
import pickle
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from typing import Any

import psutil

from beamkit.errors import BeamkitError, DataError, first_line
from beamkit.sql.backends.base import Backend
from beamkit.sql.backends.duck import DuckDB
from beamkit.sql.backends.postgres import Postgres
from beamkit.sql.backends.sqlite import SQLite
from beamkit.sql.limits import Execution, QueryLimits, out_of_memory, timed_out
from beamkit.sql.location import Location
from beamkit.sql.schema import Table

_BACKENDS: dict[str, type[Backend]] = {"sqlite": SQLite, "duckdb": DuckDB, "postgres": Postgres}
_EXIT_TIMEOUT, _EXIT_MEMORY = 101, 102
_GRACE_SECONDS, _POLL_SECONDS = 1.0, 0.02
_START = "import sys; sys.path[:] = sys.argv[1:]; import beamkit.sql.worker as w; w.serve()"


@contextlib.contextmanager
def _watched(backend: Backend, limits: QueryLimits) -> Iterator[None]:
    """The worker watches itself, so that a query ends even if the job has been killed."""
    process, done = psutil.Process(), threading.Event()
    deadline, most = time.monotonic() + limits.timeout, process.memory_info().rss + limits.memory

    def watch() -> None:
        while not done.wait(_POLL_SECONDS):
            late, large = time.monotonic() - deadline, process.memory_info().rss > most
            if late > 0 or large:
                with contextlib.suppress(Exception):  # the query may just have ended
                    backend.interrupt()
            if late > _GRACE_SECONDS or large:
                os._exit(_EXIT_MEMORY if large else _EXIT_TIMEOUT)

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    try:
        yield
    finally:
        done.set()
        watcher.join()


def _execute(backend: Backend, sql: str, limits: QueryLimits) -> Execution:
    started = time.monotonic()
    try:
        with _watched(backend, limits):
            rows = tuple(backend.fetch(sql, limits.rows + 1))
    except MemoryError:
        return out_of_memory(limits)
    except Exception as error:  # drivers raise many kinds, not all of them their own
        if time.monotonic() - started >= limits.timeout:
            return timed_out(limits)
        return Execution("error", message=first_line(error))
    if len(rows) > limits.rows:
        message = f"Has more than {limits.rows} rows (--max-result-rows)."
        return Execution("row_limit", rows[: limits.rows], message)
    return Execution("ok", rows)


def serve() -> None:
    """Answer (location, limits, SQL) until stdin ends. With no SQL, the answer is the tables."""
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # whatever a library prints must not get among the answers
    opened: dict[Location, Backend] = {}
    with contextlib.suppress(EOFError, BrokenPipeError):
        while True:
            location, limits, sql = pickle.load(sys.stdin.buffer)
            answer: Any
            try:
                if location not in opened:
                    while opened:
                        opened.popitem()[1].close()
                    opened[location] = _BACKENDS[location.kind()](location, limits)
                backend = opened[location]
                answer = backend.tables() if sql is None else _execute(backend, sql, limits)
            except BeamkitError as error:
                answer = error
            except Exception as error:
                cause = location.scrub(first_line(error)).rstrip(".")
                answer = DataError(f"Cannot open the database {location}: {cause}.")
            answers.write(pickle.dumps(answer))
            answers.flush()
    for backend in opened.values():
        backend.close()


class QueryProcess:
    """Starts its process when first asked, and again after a query has ended it."""

    def __init__(self, limits: QueryLimits):
        self.limits = limits
        self._process: subprocess.Popen[bytes] | None = None

    def _ask(self, location: Location, sql: str | None) -> Any:
        if self._process is not None and self._process.poll() is not None:
            self.close()
        if self._process is None:
            self._process = subprocess.Popen(
                [sys.executable, "-c", _START, *map(str, sys.path)],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
            )
        process = self._process
        assert process.stdin and process.stdout
        try:
            process.stdin.write(pickle.dumps((location, self.limits, sql)))
            process.stdin.flush()
            answer = pickle.load(process.stdout)
        except (EOFError, OSError, pickle.UnpicklingError):
            ends = {_EXIT_TIMEOUT: timed_out, _EXIT_MEMORY: out_of_memory}
            if (status := process.wait()) in ends:
                return ends[status](self.limits)
            return Execution("error", message=f"The database's process ended with status {status}.")
        except BaseException:  # after Ctrl-C, the answer would be taken for the next query's
            process.kill()
            self.close()
            raise
        if isinstance(answer, BeamkitError):
            raise answer
        return answer

    def tables(self, location: Location) -> list[Table]:
        answer = self._ask(location, None)
        if isinstance(answer, Execution):
            raise DataError(f"Cannot open the database {location}. {answer.message}")
        return list(answer)

    def execute(self, location: Location, sql: str) -> Execution:
        """Raises DataError only where the database cannot be opened."""
        execution: Execution = self._ask(location, sql)
        return execution

    def close(self) -> None:
        if (process := self._process) is not None:
            self._process = None
            try:
                process.communicate(timeout=_GRACE_SECONDS)  # the end of its input stops it
            except subprocess.TimeoutExpired:
                process.kill()
                process.wait()
