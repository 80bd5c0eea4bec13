"""One job, from its input to its output."""

import contextlib
import io
import os
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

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
from beamkit.messages import keeping_flags, with_keywords
from beamkit.scoring.references import read_references
from beamkit.scoring.texts import RunningScores
from beamkit.tasks.translate import Translate


def _scores(task: Translate, source: Source, files: Files) -> RunningScores:
    options = replace(files.common, limit=files.options.limit)
    column, language = task.reference_column, task.target
    return RunningScores(
        read_references(task.reference, column, source, files, options, language), language
    )


def run_job(job: Job, start: Starter = start_engine, keep: bool = False) -> Summary:
    """Whatever can be checked is checked before the weights are loaded.

    With `keep`, the summary holds the results, and a job that has no output writes nothing.
    """
    output = None if job.output == Path("-") else job.output
    is_written, saved = job.output or not keep, output if is_regular(output) else None
    named = [value for value in vars(job.task).values() if isinstance(value, Path)]
    inputs = [*named, *job.task.databases(), job.input if isinstance(job.input, Path) else None]
    check_output(output, inputs)
    check_output(job.stats, [*inputs, output])
    format = output_format(output, job.format)

    files = Files(job.read, several=bool(named))
    scored = job.task if isinstance(job.task, Translate) and job.task.has_references else None
    may_stream = not (saved or keep or job.ray or scored)
    source = files.open(job.input, code_page=job.task.code_page(), may_stream=may_stream)
    scores, before = scored and _scores(scored, source, files), len(files.paths)
    task = job.task.with_files_read(files)
    job = replace(job, task=task, params=task.constrained(job.params))
    files.check_options_used()
    columns = task.columns(source, job.column)
    results = Results(source, format, (), job.result_prefix, task.extra_fields)
    write = FORMATS[format].module.write
    write(io.BytesIO(), results)  # with no rows, so that a format can refuse this input now
    reporter, summary = Reporter(job.quiet), Summary()
    if keep:
        summary.tables.append(results.table([], []))
    if job.column is None and len(source.fields) > 1:
        reporter.note(f"Reading the column {', '.join(map(repr, columns.values()))}.")

    with contextlib.ExitStack() as stack:
        target = open_output(
            output if is_written else Path(os.devnull), lambda: remove_journals(saved)
        )
        file = stack.enter_context(target)
        started = time.perf_counter()
        runner = stack.enter_context(start_runner(job, columns, source.total, start))
        ready, journal = time.perf_counter(), None
        reporter.started(runner.record, runner.workers)
        results = replace(results, record=runner.record)
        if saved:
            other_files = [*files.paths[before:], *task.databases()]
            own = identity(job, source, runner.record, other_files)
            journal = stack.enter_context(open_journal(saved, own, job.restart, reporter))
        decoded = decode(runner, source, columns, reporter, summary, journal)
        stack.enter_context(contextlib.closing(decoded))

        def chunks() -> Iterator[tuple[Chunk, Sequence[Outcome]]]:
            for chunk, outcomes in decoded:
                yield chunk, outcomes
                file.flush()  # for whoever reads a pipe
                for outcome in outcomes:
                    summary.count(outcome)
                if scores:
                    scores.add(outcomes)
                if keep:
                    shown = outcomes if is_written else list(map(_for_python, outcomes))
                    summary.tables.append(results.table(chunk, shown))

        with keeping_flags():  # a row's error reads the same in any file, whoever wrote it
            write(file, replace(results, chunks=chunks()))
        summary.load_seconds, summary.decode_seconds = ready - started, time.perf_counter() - ready
    summary.description, summary.scores = results.description, scores.scores() if scores else []
    reporter.close(summary, with_failures=not (keep and job.quiet))
    if job.stats is not None:
        write_json(job.stats, summary.as_json())
    return summary


def _for_python(outcome: Outcome) -> Outcome:
    return replace(outcome, error=outcome.error and with_keywords(outcome.error))
