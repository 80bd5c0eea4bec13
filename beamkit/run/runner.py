"""What solves a job's rows: an engine in this process, or workers elsewhere."""

import contextlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from beamkit.engines.base import Engine
from beamkit.engines.options import EngineOptions
from beamkit.params import BeamParams
from beamkit.run.driver import Event, Pending, solve_rows
from beamkit.run.record import run_record
from beamkit.tasks.base import Task


@dataclass(frozen=True)
class Plan:
    """All that a worker needs to set itself up."""

    task: Task
    model: str
    params: BeamParams
    engine: EngineOptions
    columns: Mapping[str, str]


class Runner(NamedTuple):
    record: dict[str, Any]  # the model and the settings in force
    solve: Callable[[Iterable[Pending]], Iterator[Event]]
    workers: int = 0


@contextlib.contextmanager
def engine_runner(
    engine: Engine, task: Task, params: BeamParams, columns: Mapping[str, str]
) -> Iterator[Runner]:
    # An engine may hold less context than the model does, so the solver takes its view.
    with contextlib.closing(task.solver(engine.info, params)) as solver:
        record = run_record(task, engine, solver.params, columns)
        yield Runner(record, lambda rows: solve_rows(engine, solver, rows))
