"""One job, from its input to its output."""

import contextlib
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from beamkit.data.output import beside, check_output, is_regular, open_output
from beamkit.data.readers import ReadOptions, open_source
from beamkit.data.results import ResultColumns
from beamkit.data.sink import writer_for, writing
from beamkit.data.source import Source
from beamkit.engines.loader import Starter, start_engine
from beamkit.engines.options import EngineOptions
from beamkit.models.info import load_info
from beamkit.models.settings import resolve_settings
from beamkit.params import BeamParams
from beamkit.run.decoding import decode
from beamkit.run.identity import files_digest, rows_digest
from beamkit.run.journal import Journal, remove_journals
from beamkit.run.ray_cluster import RayOptions
from beamkit.run.record import plain
from beamkit.run.reference import ReferenceScorer
from beamkit.run.report import Reporter, Summary
from beamkit.run.runner import Plan, Runner, engine_runner
from beamkit.tasks.base import Task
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
    format: str | None = None
    # Other files and folders that the results depend on, such as databases.
    also_read: Sequence[str | Path | None] = ()
    restart: bool = False
    ray: RayOptions | None = None


def _scorer(job: Job, source: Source) -> ReferenceScorer | None:
    if job.reference is None or not isinstance(job.task, Translate):
        return None
    language = job.task.languages()[1].code
    return ReferenceScorer(job.reference, language, source.total, job.read.limit)


@contextlib.contextmanager
def _runner(
    job: Job, source: Source, columns: Mapping[str, str], start: Starter
) -> Iterator[Runner]:
    info = load_info(job.model or job.task.default_model(), job.engine.revision)
    with contextlib.closing(job.task.solver(info, job.params)) as trial:
        resolve_settings(info, trial.params)
    if job.ray is None:
        with (
            start(info, job.engine) as engine,
            engine_runner(engine, job.task, job.params, columns) as runner,
        ):
            yield runner
        return

    from beamkit.run.ray_runner import ray_runner

    plan = Plan(job.task, info.name, job.params, job.engine, columns)
    with ray_runner(plan, job.ray, source.total or 0) as runner:
        yield runner


def _identity(job: Job, source: Source, record: Mapping[str, Any]) -> dict[str, Any]:
    """All that the outcomes depend on. The device, batch size and workers do not count."""
    return {
        **{name: value for name, value in record.items() if name != "device"},
        "given": plain(job.params),
        "input": rows_digest(source, record["columns"]),
        "model_files": files_digest([record["model"], job.engine.lora], [job.output]),
        "other_files": files_digest(job.also_read, [job.output]),
    }


@contextlib.contextmanager
def _telling_of_resume(output: Path | None, reporter: Reporter) -> Iterator[None]:
    try:
        yield
    except BaseException:
        if output is not None and beside(output, "journal").exists():
            reporter.warn("The finished rows are saved. The same command goes on from there.")
        raise


def run_job(job: Job, reporter: Reporter, start: Starter = start_engine) -> Summary:
    """Whatever can be checked is checked before the weights are loaded."""
    if job.output is not None:
        check_output(job.output, [job.input, job.reference, *job.also_read])
    saved = job.output if is_regular(job.output) else None
    source = open_source(job.input, job.read, reread=bool(saved or job.ray or job.reference))
    columns = job.task.columns(source, job.column)
    results = ResultColumns(job.result_prefix, job.task.hypothesis_fields)
    writer = writer_for(job.output, source, results, job.format)
    scorer, summary, journal = _scorer(job, source), Summary(), None
    for note in source.notes:
        reporter.note(note)
    if job.column is None and len(source.fields) > 1:
        reporter.note(f"Reading the column {', '.join(map(repr, columns.values()))}.")

    def forget() -> None:
        if saved:
            remove_journals(saved)

    with open_output(job.output, forget) as file, contextlib.ExitStack() as stack:
        started = time.perf_counter()
        runner = stack.enter_context(_runner(job, source, columns, start))
        ready = time.perf_counter()
        reporter.started(runner.record, runner.workers)
        stack.enter_context(_telling_of_resume(saved, reporter))
        if job.restart:
            forget()
        if saved:
            journal = Journal(saved, _identity(job, source, runner.record))
            stack.callback(journal.close)
            if changes := journal.changes():
                reporter.warn(
                    f"Starting again: these have changed since the interrupted run: "
                    f"{', '.join(changes)}. Its rows are kept until {saved} is written."
                )
        chunks = decode(runner, source, columns, reporter, summary, journal)
        with writing(writer, file, job.output, runner.record), contextlib.closing(chunks):
            for chunk, outcomes in chunks:
                writer.write(chunk, outcomes)
                for outcome in outcomes:
                    summary.count(outcome)
                if scorer:
                    scorer.add(outcomes)
        summary.load_seconds, summary.decode_seconds = ready - started, time.perf_counter() - ready
    summary.scores = scorer.scores() if scorer else []
    return summary
