"""One job, from its input to its output."""

import contextlib
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from beamkit.data.output import check_output, open_output
from beamkit.data.readers import ReadOptions, open_source
from beamkit.data.results import Outcome, ResultColumns
from beamkit.data.source import Chunk, Source
from beamkit.data.writers import writer_for
from beamkit.engines.base import Engine
from beamkit.engines.loader import Starter, start_engine
from beamkit.engines.options import EngineOptions
from beamkit.models.info import load_info
from beamkit.models.settings import resolve_settings
from beamkit.params import BeamParams
from beamkit.run.driver import solve_rows
from beamkit.run.ordering import Ordering
from beamkit.run.record import run_record
from beamkit.run.reference import ReferenceScorer
from beamkit.run.report import Reporter, Summary
from beamkit.tasks.base import Solver, Task
from beamkit.tasks.translate import Translate


@dataclass(frozen=True)
class Job:
    task: Task
    input: str
    output: Path | None = None
    model: str | None = None
    column: str | None = None
    params: BeamParams = BeamParams()
    engine: EngineOptions = field(default_factory=EngineOptions)
    read: ReadOptions = field(default_factory=ReadOptions)
    result_prefix: str = ""
    reference: Path | None = None


def decode(
    engine: Engine, solver: Solver, source: Source, columns: Mapping[str, str], reporter: Reporter
) -> Iterator[tuple[Chunk, list[Outcome]]]:
    """The input's chunks with their outcomes, in order."""
    ordering = Ordering(source, columns)
    with reporter.progress(source.total) as advance:
        for index, outcome in solve_rows(engine, solver, ordering.rows()):
            advance()
            yield from ordering.put(index, outcome)


def _scorer(job: Job, source: Source) -> ReferenceScorer | None:
    if job.reference is None or not isinstance(job.task, Translate):
        return None
    language = job.task.languages()[1].code
    return ReferenceScorer(job.reference, language, source.total, job.read.limit)


def run_job(job: Job, reporter: Reporter, start: Starter = start_engine) -> Summary:
    """Whatever can be checked is checked before the weights are loaded."""
    if job.output is not None:
        check_output(job.output, [job.input, job.reference])
    source = open_source(job.input, job.read)
    columns = job.task.columns(source, job.column)
    results = ResultColumns(job.result_prefix, job.task.hypothesis_fields)
    writer, scorer, summary = (
        writer_for(job.output, source, results),
        _scorer(job, source),
        Summary(),
    )

    with contextlib.ExitStack() as stack:
        file = stack.enter_context(open_output(job.output))
        started = time.perf_counter()
        info = load_info(job.model or job.task.default_model(), job.engine.revision)
        with contextlib.closing(job.task.solver(info, job.params)) as trial:
            resolve_settings(info, trial.params)
        engine = stack.enter_context(start(info, job.engine))
        ready = time.perf_counter()
        # An engine may hold less context than the model does, so the solver takes its view.
        solver = stack.enter_context(contextlib.closing(job.task.solver(engine.info, job.params)))
        record = run_record(job.task, engine, solver.params, columns)
        setup = engine.setup
        reporter.note(f"{info.name} on the {setup.engine} engine ({setup.device}, {setup.dtype})")

        writer.start(file, record)
        for chunk, outcomes in decode(engine, solver, source, columns, reporter):
            writer.write(chunk, outcomes)
            for outcome in outcomes:
                summary.count(outcome)
            if scorer:
                scorer.add(outcomes)
        writer.finish()
        summary.load_seconds, summary.decode_seconds = ready - started, time.perf_counter() - ready
    summary.scores = scorer.scores() if scorer else []
    return summary
