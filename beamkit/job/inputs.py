"""Reading and checking all that a job needs, before any model is loaded."""

import copy
import io
import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from beamkit.errors import UsageError
from beamkit.formats.columns import select
from beamkit.formats.documents.finding import Found, find_documents
from beamkit.formats.documents.project import Chunks, Project
from beamkit.formats.files import Files
from beamkit.formats.output import check_output, is_regular, output_format
from beamkit.formats.results import Results
from beamkit.formats.source import Chunk, Source, as_rows
from beamkit.formats.tables import FORMATS
from beamkit.job.settings import Job
from beamkit.job.targets import for_each_target, own_outputs
from beamkit.messages import warn
from beamkit.scoring.references import read_references
from beamkit.tasks.translate import Translate

if TYPE_CHECKING:
    from beamkit.scoring.texts import RunningScores

_BILINGUAL = ("po", "xliff", "android")  # an .xml file may be XLIFF


@dataclass(frozen=True)
class Inputs:
    """For one language. `job` has the content of the files that its task named.

    The `results` go to `table`, which for a `project` of documents is only its report. `columns`
    has the task's fields for each text of a row.
    """

    job: Job
    results: Results
    table: Path | None
    project: Project | None
    columns: list[dict[str, str]]
    scores: "RunningScores | None"
    task_files: list[Path]

    @property
    def saved(self) -> Path | None:
        """The output, if it can have a journal beside it."""
        output = self.job.output
        is_folder = self.project and output and output.is_dir()
        return output if is_folder or is_regular(output) else None

    @property
    def rows(self) -> Source:
        """What is decoded: a row for each text, with the fields that the first one's has."""
        source, paths = self.results.source, self.columns[0].values()
        if len(self.columns) == 1:
            return source

        def chunks() -> Iterator[Chunk]:
            for rows in map(as_rows, source.chunks()):
                texts = (select(row, own) for row in rows for own in self.columns)
                yield [dict(zip(paths, one.values(), strict=True)) for one in texts]

        return replace(source, chunks=chunks, total=(source.total or 0) * len(self.columns))

    def as_input(self, chunks: Chunks) -> Chunks:
        """The outcomes of `rows`, beside the chunks that they came from."""
        if self.project:
            return self.project.taking(chunks)
        if len(self.columns) == 1:
            return chunks
        own = self.results.source.chunks()
        return ((next(own), outcomes) for _, outcomes in chunks)

    def place(self, number: int) -> str:
        """That of one of `rows`, counted from 1."""
        row, at = divmod(number - 1, len(self.columns))
        if self.project:
            return f"{row + 1} ({self.project.place(row)})"
        return f"{row + 1} ({self.results.several[at]!r})" if self.results.several else str(number)


def _documents(given: Job, job: Job, files: Files, in_memory: bool) -> Found | None:
    if not isinstance(task := job.task, Translate):
        return None
    found = find_documents(
        job.input,
        files,
        job.output,
        as_table=in_memory or job.format is not None,
        has_column=job.column is not None,
        code_page=task.code_page(),
        is_written=own_outputs(given),
    )
    if task.report and (not found or found.as_table):
        raise UsageError(
            "--report goes beside a translated document, and this job's output is a table itself."
        )
    if task.retranslate and not (found and any(x.format in _BILINGUAL for x in found.files)):
        raise UsageError("--retranslate applies only to PO and XLIFF files.")
    if found and (job.column not in (None, "text") or "column" in job.repeated):
        raise UsageError("--column applies only to tables, and the input is a document.")
    if found and job.result_prefix and not (found.as_table or task.report):
        raise UsageError("--result-prefix has no effect on a document without --report.")
    return found


def _columns(job: Job, source: Source, format: str, has_table: bool) -> list[dict[str, str]]:
    columns = [
        job.task.all_columns(source, one) for one in job.repeated.get("column", [job.column])
    ]
    if len(columns) > 1:
        if has_table and format in ("text", "moses"):
            raise UsageError(
                f"{format} output holds one result for a row. With several columns, write a "
                "table, such as .csv or .jsonl."
            )
        if any(columns.count(one) > 1 for one in columns):
            raise UsageError("--column names the same column twice.")
        if isinstance(job.task, Translate) and job.task.has_references:
            raise UsageError("References are for one --column. Score each with beamkit score.")
    return columns


def _for_one(job: Job, data: Source | Found, files: Files, in_memory: bool) -> Inputs:
    task, scores, project = job.task, None, None
    table, report = Path(os.devnull) if in_memory else job.output, None
    if isinstance(source := data, Found):
        assert isinstance(task, Translate)
        whole = Project(source, job.output, task.languages(), task.retranslate, job.read.limit)
        if not source.as_table:
            project, report = whole, task.report
            table = report or Path(os.devnull)
        source = whole.source
    format = output_format(table, job.format)
    has_macros = table is not None and table.suffix.lower() == ".xlsm"
    if format == "xlsx" and source.sheet and source.sheet.has_macros != has_macros:
        warn(  # Excel opens neither kind under the other's name
            f"Only the table of {source.name} is written. To keep the whole workbook, give the "
            "output the same suffix."
        )
        source = replace(source, sheet=None)
    if isinstance(task, Translate) and task.has_references:
        from beamkit.scoring.texts import RunningScores  # sacreBLEU is slow to import

        options = replace(files.common, limit=job.read.limit)
        references = read_references(
            task.reference, task.reference_column, source, files, options, task.target
        )
        scores = RunningScores(references, task.target)
    others = len(files.paths)
    task = task.with_files_read(files)
    if isinstance(task, Translate):
        task = task.with_memory_read(files, job.column)
    elif format == "tmx":
        raise UsageError("TMX holds translations, so only beamkit translate writes it.")
    files.check_options_used()
    paths = [*files.paths, *task.databases()]
    if report == Path("-"):
        raise UsageError("--report takes a file, and not standard output.")
    if project:
        project.check_outputs([*paths, report, job.stats])
    check_output(report if project else table, paths)
    check_output(job.stats, [*paths, report or table])
    job = replace(job, task=task, params=task.constrained(job.params))
    columns = _columns(job, source, format, not in_memory)
    several = [one["text"] for one in columns] if len(columns) > 1 else []
    results = Results(source, format, (), job.result_prefix, task.hypothesis_fields)
    results = replace(results, has_answers=task.has_answers, several=several)
    results = replace(results, has_score_cells=not task.searches)  # there they are the result
    if isinstance(task, Translate):
        results = replace(results, extra_columns=task.extra_columns)
    FORMATS[format].module.write(io.BytesIO(), results)  # so that it can refuse this input now
    return Inputs(job, results, table, project, columns, scores, paths[others:])


def read_inputs(given: Job, keep: bool) -> list[Inputs]:
    """The input is read once, for all languages. With `keep`, a job needs no output."""
    in_memory = keep and given.output is None
    given = replace(given, output=None) if given.output == Path("-") else given
    jobs = for_each_target(given, in_memory)
    job, task = jobs[0], jobs[0].task
    paths = [one for name, one in vars(task).items() if isinstance(one, Path) and name != "report"]
    files = Files(job.read, several=bool(paths or getattr(task, "memory", ())))
    is_scored = isinstance(task, Translate) and task.has_references
    may_stream = not (is_regular(job.output) or keep or job.ray or job.repeated or is_scored)
    if (found := _documents(given, job, files, in_memory)) is None:
        output_format(job.output, job.format)  # a wrong name is refused before a long read
    data = found or files.open(job.input, code_page=task.code_page(), may_stream=may_stream)
    return [_for_one(one, data, copy.deepcopy(files), in_memory) for one in jobs]
