"""From an input to its chunks with their outcomes, in order, going on from a journal."""

from collections import defaultdict
from collections.abc import Generator, Mapping

from beamkit.data.results import Outcome
from beamkit.data.source import Chunk, Source
from beamkit.run.driver import Finished, Pending
from beamkit.run.journal import Journal
from beamkit.run.ordering import Ordering
from beamkit.run.report import Reporter, Summary
from beamkit.run.runner import Runner
from beamkit.types import Result


def decode(
    runner: Runner,
    source: Source,
    columns: Mapping[str, str],
    reporter: Reporter,
    summary: Summary,
    journal: Journal | None = None,
) -> Generator[tuple[Chunk, list[Outcome]], None, None]:
    """The journal is replayed as it was written, so that takes no more memory than a run."""
    ordering = Ordering(source, columns)
    known: defaultdict[int, dict[str, Result]] = defaultdict(dict)
    for event in journal.replay() if journal else ():
        if isinstance(event, Finished):
            summary.resumed_rows += 1
            known.pop(event.row, None)
            yield from ordering.put(*event)
        else:
            known[event.row][event.key] = event.result
    if summary.resumed_rows:
        reporter.note(f"Resuming: {summary.resumed_rows} of {source.total} rows are done.")

    rows = (Pending(row, fields, known.pop(row, {})) for row, fields in ordering.rows())
    with reporter.progress(source.total, summary.resumed_rows) as advance:
        for event in runner.solve(rows):
            if journal:
                journal.add(event)
            if isinstance(event, Finished):
                advance()
                yield from ordering.put(*event)
