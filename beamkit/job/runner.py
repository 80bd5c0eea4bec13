"""What solves a job's rows: an engine in this process, or workers elsewhere."""

import contextlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from beamkit.engines.base import Engine
from beamkit.engines.loader import Starter
from beamkit.errors import UsageError
from beamkit.job.collecting import rare_collections
from beamkit.job.equipping import equipped
from beamkit.job.progress import Reporter
from beamkit.job.record import changed, run_record
from beamkit.job.settings import Job
from beamkit.job.solving import Event, Pending, Solved, solve_rows
from beamkit.job.text_workers.messages import Delivery
from beamkit.job.text_workers.pool import Pool
from beamkit.job.text_workers.scheduler import solve_in_workers
from beamkit.job.text_workers.starting import is_ready_for, started_workers
from beamkit.messages import warn
from beamkit.models.info import ModelInfo, load_info
from beamkit.models.settings import resolve_settings
from beamkit.tasks.solver import Solver


class Runner(NamedTuple):
    record: dict[str, Any]  # the model and the settings in force
    solve: Callable[[Iterable[Pending]], Iterator[Event | Solved]]
    workers: int = 0


def _announce(solver: Solver, job: Job) -> None:
    for note in solver.notes:
        Reporter(job.quiet).note(note)
    for warning in solver.warnings:
        warn(warning)


@contextlib.contextmanager
def engine_runner(
    engine: Engine, job: Job, columns: Mapping[str, str], pool: Pool | None, announce: bool = False
) -> Iterator[Runner]:
    # An engine may hold less context than the model does, so the solver takes its view.
    with contextlib.closing(job.task.whole_solver(engine.info, job.params)) as solver:
        record = run_record(job, engine, solver.params, columns)
        record["task"] |= job.task.added_to_record()
        if announce:
            _announce(solver, job)
        with equipped(engine, solver) as ready:
            if pool and is_ready_for(pool, engine, job):
                with rare_collections():
                    yield Runner(record, lambda rows: solve_in_workers(ready, pool, rows))
            else:
                yield Runner(record, lambda rows: solve_rows(ready, solver, rows))


def checked_model(job: Job, announce: bool) -> ModelInfo:
    """Raises for a model that does not suit the job, without loading its weights."""
    info = load_info(job.model or job.task.default_model(), job.engine_options.revision)
    with contextlib.closing(job.task.whole_solver(info, job.params)) as trial:
        resolve_settings(info, trial.params)
        if announce:
            _announce(trial, job)
    return info


@contextlib.contextmanager
def start_runner(
    job: Job,
    columns: Mapping[str, str],
    rows: int | None,
    start: Starter,
    delivery: Delivery,
    announce: bool = True,
) -> Iterator[Runner]:
    with contextlib.ExitStack() as stack:
        if isinstance(engine := job.model, Engine):
            if given := [*changed(job.engine_options), *changed(job.ray)]:
                raise UsageError(f"{', '.join(given)} cannot be set on an engine that is loaded.")
            job = replace(job, engine_options=engine.options)
            pool = stack.enter_context(started_workers(job, engine.info, rows, delivery))
            yield stack.enter_context(engine_runner(engine, job, columns, pool, announce))
            return
        info = checked_model(job, announce)
        if job.ray:
            from beamkit.job.ray.pool import ray_runner

            # Workers are sent their rows a batch at a time, and never the input.
            yield stack.enter_context(
                ray_runner(replace(job, input=(), model=info.name), columns, rows)
            )
        else:
            # They start first, and so import and read their tokenizer while the model loads.
            pool = stack.enter_context(started_workers(job, info, rows, delivery))
            engine = stack.enter_context(start(info, job.engine_options))
            yield stack.enter_context(engine_runner(engine, job, columns, pool))
