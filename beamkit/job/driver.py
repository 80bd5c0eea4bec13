"""One job, from its input to its output."""

import io
import os
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from beamkit.engines.loader import Starter, start_engine
from beamkit.formats.files import Files
from beamkit.formats.output import check_output, is_regular, open_output, output_format, write_json
from beamkit.formats.results import Outcome, Results
from beamkit.formats.source import Chunk, Source
from beamkit.formats.tables import FORMATS
from beamkit.job.identity import identity
from beamkit.job.journal import open_journal, remove_journals
from beamkit.job.ordering import decode
from beamkit.job.progress import Reporter, Summary
from beamkit.job.runner import start_runner
from beamkit.job.settings import Job
from beamkit.messages import keeping_flags, listed, with_keywords
from beamkit.scoring.references import read_references
from beamkit.scoring.texts import RunningScores
from beamkit.tasks.translate import Translate


class _Inputs(NamedTuple):
    """All that a job reads. `job` has the content of the files that its task named."""

    job: Job
    source: Source
    columns: dict[str, str]
    scores: RunningScores | None
    task_files: list[Path]


def _read_inputs(job: Job, output: Path | None, may_stream: bool) -> _Inputs:
    task, scores = job.task, None
    files = Files(job.read, several=any(isinstance(one, Path) for one in vars(task).values()))
    is_scored = isinstance(task, Translate) and task.has_references
    source = files.open(
        job.input, code_page=task.code_page(), may_stream=may_stream and not is_scored
    )
    if is_scored and isinstance(task, Translate):
        options = replace(files.common, limit=job.read.limit)
        references = read_references(
            task.reference, task.reference_column, source, files, options, task.target
        )
        scores = RunningScores(references, task.target)
    others = len(files.paths)
    task = task.with_files_read(files)
    files.check_options_used()
    paths = [*files.paths, *task.databases()]
    check_output(output, paths)
    check_output(job.stats, [*paths, output])
    job = replace(job, task=task, params=task.constrained(job.params))
    return _Inputs(job, source, task.columns(source, job.column), scores, paths[others:])


def _for_python(outcome: Outcome) -> Outcome:
    nbest = [
        one | {"message": with_keywords(one["message"])} if one.get("message") else one
        for one in outcome.nbest
    ]
    return replace(outcome, nbest=nbest, error=outcome.error and with_keywords(outcome.error))


def run_job(job: Job, start: Starter = start_engine, keep: bool = False) -> Summary:
    """Whatever can be checked is checked before the weights are loaded.

    With `keep`, the summary holds the results, and a job that has no output writes nothing.
    """
    output = None if job.output == Path("-") else job.output
    if in_memory := keep and job.output is None:
        output = Path(os.devnull)
    format, saved = output_format(output, job.format), output if is_regular(output) else None
    may_stream = not (saved or keep or job.ray)
    job, source, columns, scores, task_files = _read_inputs(job, output, may_stream)
    results = Results(source, format, (), job.result_prefix, job.task.extra_fields)
    results = replace(results, has_answers=job.task.has_answers)
    write = FORMATS[format].module.write
    write(io.BytesIO(), results)  # with no rows, so that a format can refuse this input now
    reporter, summary = Reporter(job.quiet), Summary(tables=[results.table([], [])] if keep else [])
    if job.column is None and len(source.fields) > 1:
        reporter.note(f"Reading the column {listed(columns.values())}.")

    def tallied(chunks: Iterator[tuple[Chunk, list[Outcome]]]) -> Iterator[Any]:
        for chunk, outcomes in chunks:
            yield chunk, outcomes
            file.flush()  # for whoever reads a pipe
            for outcome in outcomes:
                summary.count(outcome)
            if scores:
                scores.add(outcomes)
            if keep:
                shown = list(map(_for_python, outcomes)) if in_memory else outcomes
                summary.tables.append(results.table(chunk, shown))

    with open_output(output, lambda: remove_journals(saved)) as file, ExitStack() as stack:
        started = time.perf_counter()
        runner = stack.enter_context(start_runner(job, columns, source.total, start))
        ready, journal = time.perf_counter(), None
        reporter.started(runner.record, runner.workers)
        if saved:
            own = identity(job, source, runner.record, task_files)
            journal = stack.enter_context(open_journal(saved, own, job.restart, reporter))
        chunks = stack.enter_context(
            closing(decode(runner, source, columns, reporter, summary, journal))
        )
        results = replace(results, record=runner.record, chunks=tallied(chunks))
        with keeping_flags():  # a row's error reads the same in any file, whoever wrote it
            write(file, results)
        summary.load_seconds, summary.decode_seconds = ready - started, time.perf_counter() - ready
    summary.description, summary.scores = results.description, scores.scores() if scores else []
    reporter.close(summary, with_failures=not (keep and job.quiet))
    if job.stats is not None:
        write_json(job.stats, summary.as_json())
    return summary
