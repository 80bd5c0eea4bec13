"""One job, from its input to its output."""

import functools
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from typing import Any

from beamkit.engines.base import Engine
from beamkit.engines.loader import KeptEngine, Starter, start_engine
from beamkit.formats.documents.project import Chunks
from beamkit.formats.output import open_output, write_json
from beamkit.formats.results import Outcome
from beamkit.formats.tables import FORMATS
from beamkit.job.identity import identity
from beamkit.job.inputs import Inputs, read_inputs
from beamkit.job.journal import open_journal, remove_journals
from beamkit.job.ordering import decode
from beamkit.job.progress import Reporter, Summary
from beamkit.job.runner import checked_model, start_runner
from beamkit.job.settings import Job
from beamkit.job.text_workers.messages import Delivery
from beamkit.messages import keeping_flags, listed, with_keywords


def _for_python(outcome: Outcome) -> Outcome:
    nbest = [
        one | {"message": with_keywords(one["message"])} if one.get("message") else one
        for one in outcome.nbest
    ]
    return replace(outcome, nbest=nbest, error=outcome.error and with_keywords(outcome.error))


def _run(inputs: Inputs, start: Starter, keep: bool, written: Callable[[], None]) -> Summary:
    job, results, scores = inputs.job, inputs.results, inputs.scores
    source, columns, saved = inputs.rows, inputs.columns[0], inputs.saved
    reporter, summary = Reporter(job.quiet), Summary(tables=[results.table([], [])] if keep else [])
    if job.column is None and len(source.fields) > 1 and not inputs.project:
        reporter.note(f"Reading the column {listed(columns.values())}.")

    def tallied(chunks: Chunks) -> Iterator[Any]:
        for chunk, outcomes in chunks:
            yield chunk, outcomes
            file.flush()  # for whoever reads a pipe
            for outcome in outcomes:
                summary.count(outcome)
            if scores:
                scores.add(outcomes)
            if keep:
                shown = outcomes if job.output else list(map(_for_python, outcomes))
                summary.tables.append(results.table(chunk, shown))

    with ExitStack() as stack:
        if inputs.project:
            stack.enter_context(inputs.project.writing(written))
        file = stack.enter_context(open_output(inputs.table, None if inputs.project else written))
        # Python's caller and a document's writer look through the hypotheses themselves.
        delivery = Delivery(bool(saved), None if keep or inputs.project else results.shortening)
        started = time.perf_counter()
        runner = stack.enter_context(start_runner(job, columns, source.total, start, delivery))
        ready, journal = time.perf_counter(), None
        reporter.started(runner.record, runner.workers)
        if saved:
            own = identity(job, source, runner.record, inputs.task_files)
            journal = stack.enter_context(open_journal(saved, own, job.restart, reporter))
        chunks = stack.enter_context(
            closing(decode(runner, source, columns, reporter, summary, journal))
        )
        record = runner.record
        if results.several:  # each result's prefix goes before the names of its fields
            pairs = zip(results.prefixes, inputs.columns, strict=True)
            named = {prefix + name: path for prefix, one in pairs for name, path in one.items()}
            record = record | {"columns": named}
        results = replace(results, record=record, chunks=tallied(inputs.as_input(chunks)))
        with keeping_flags():  # a row's error reads the same in any file, whoever wrote it
            FORMATS[results.format].module.write(file, results)
        summary.load_seconds, summary.decode_seconds = ready - started, time.perf_counter() - ready
    summary.description, summary.scores = results.description, scores.scores() if scores else []
    reporter.close(summary, not (keep and job.quiet), inputs.place)
    return summary


def _remove_journals(done: Sequence[Inputs]) -> None:
    for inputs in done:
        remove_journals(inputs.saved)


def run_job(job: Job, start: Starter = start_engine, keep: bool = False) -> Summary:
    """Whatever can be checked is checked before the weights are loaded.

    With `keep`, the summary holds the results, and a job that has no output writes nothing.
    """
    *firsts, last = each = read_inputs(job, keep)
    summaries = {}
    with ExitStack() as stack:
        for inputs in each[1:]:
            if isinstance(job.model, Engine):
                inputs.job.task.whole_solver(job.model.info, inputs.job.params).close()
            else:
                checked_model(inputs.job, announce=False)
        if firsts and start is start_engine:
            start = stack.enter_context(closing(KeptEngine()))
        for inputs in each:
            target = getattr(inputs.job.task, "target", "")
            if firsts:
                Reporter(job.quiet).note(f"Into {target}:")
            # A finished language keeps its journal until all are, so that a rerun skips its work.
            written = functools.partial(_remove_journals, each if inputs is last else ())
            summaries[target] = _run(inputs, start, keep, written)
    for path in {inputs.job.stats: None for inputs in each if inputs.job.stats}:
        own = zip(each, summaries.items(), strict=True)
        write_json(
            path, Summary.of_all(dict(x for one, x in own if one.job.stats == path)).as_json()
        )
    return Summary.of_all(summaries)
