"""A result file as it is shown: figures over all of its rows, and the rows that were asked for."""

import dataclasses
import heapq
import json
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from beamkit.data.columns import text_column, value_at
from beamkit.data.predictions import find_prefix, result_rows, stored_record
from beamkit.data.source import Source
from beamkit.errors import DataError, UsageError
from beamkit.viewer.quality import Quality, measure_quality
from beamkit.viewer.rows import ShownRow, shown_row
from beamkit.viewer.spelling import Speller, find_speller

# Each puts first the rows that most deserve a look.
ORDERS: Mapping[str, Callable[[ShownRow], Any]] = {
    "row": lambda row: row.number,
    "confidence": lambda row: (row.prediction is not None, _or_last(row.confidence)),
    "flags": lambda row: (row.prediction is not None, -len(row.flags)),
    "quality": lambda row: row.quality,
}
_USUAL_INPUTS = ("text", "question", "source", "src", "article", "document", "prompt", "input")
_SAMPLES = 8


def _or_last(value: float | None) -> float:
    return float("inf") if value is None else value


@dataclass(frozen=True)
class ViewOptions:
    """docs/viewer.md defines each field."""

    model: str | None = None
    column: str | None = None
    result_prefix: str | None = None
    sort: str = "row"
    limit: int | None = None
    rows: Sequence[int] = ()
    reference_column: str | None = None
    score: str | None = None

    def __post_init__(self) -> None:
        if self.sort not in ORDERS:
            raise UsageError(f"sort must be one of {', '.join(ORDERS)}; got {self.sort!r}.")
        if self.limit is not None and self.limit < 0:
            raise UsageError(f"limit must be 0 or more; got {self.limit}.")


@dataclass(frozen=True)
class View:
    """`figures` are (name, value, remark). They cover all `total` rows, not just `rows`."""

    title: str
    record: Mapping[str, Any]
    figures: Sequence[tuple[str, str, str]]
    rows: Sequence[ShownRow]
    total: int
    sort: str
    speller: Speller | None
    quality: str | None  # the name of the rows' metric


class _Totals:
    def __init__(self) -> None:
        self.rows = 0
        self._flags: Counter[str] = Counter()
        self._confidence, self._rated = 0.0, 0

    def counting(self, rows: Iterable[ShownRow]) -> Iterator[ShownRow]:
        for row in rows:
            self.rows += 1
            self._flags.update(row.flags)
            if row.confidence is not None:
                self._confidence += row.confidence
                self._rated += 1
            yield row

    def figures(self) -> list[tuple[str, str, str]]:
        figures = [("rows", f"{self.rows:,}", "")]
        if self._rated:
            figures.append(("mean confidence", f"{self._confidence / self._rated:.0%}", ""))
        return figures + [(flag, f"{count:,}", "") for flag, count in self._flags.most_common()]


def _input_column(
    source: Source, prefix: str, asked: str | None, record: Mapping[str, Any]
) -> str | None:
    if asked is not None:
        return text_column(source, asked, ())
    own = {prefix + name for name in ("prediction", "nbest", "error", "flags")}
    texts = [name for name, is_text in source.fields.items() if is_text and name not in own]
    named = (*record.get("columns", {}).values(), *_USUAL_INPUTS, "messages", *texts)
    return next((name for name in named if name in source.fields), None)


def _as_text(value: Any) -> str:
    if isinstance(value, str | None):
        return value or ""
    return json.dumps(value, ensure_ascii=False, default=str)


def _rows(
    source: Source, prefix: str, column: str | None, quality: Quality | None
) -> Iterator[ShownRow]:
    for index, row in enumerate(result_rows(source, prefix)):
        shown = shown_row(row, _as_text(value_at(row.values, column)) if column else "")
        if quality is not None:
            reference = "\n".join(quality.references[index])
            shown = dataclasses.replace(shown, reference=reference, quality=quality.rows[index])
        yield shown


def build_view(
    source: Source,
    options: ViewOptions,
    references: Sequence[Source] = (),
    record: Mapping[str, Any] | None = None,
) -> View:
    """Holds the hypotheses of only those rows that it will show."""
    record = record or stored_record(source)
    prefix = "" if source.total == 0 else find_prefix(source, options.result_prefix)
    if prefix is None:
        raise DataError(
            f"{source.name} has no prediction column. Show a result that was written as .jsonl, "
            ".parquet or .arrow."
        )
    column, quality = _input_column(source, prefix, options.column, record), None
    if references or options.reference_column or options.score or options.sort == "quality":
        quality = measure_quality(
            source, prefix, references, options.reference_column, options.score, record
        )
    totals, wanted, key = _Totals(), set(options.rows), ORDERS[options.sort]
    every = totals.counting(_rows(source, prefix, column, quality))
    asked = (row for row in every if not wanted or row.number in wanted)
    if options.limit is None:
        rows = sorted(asked, key=key)
    else:  # asked for none, nsmallest would read none, and the figures would be empty
        rows = heapq.nsmallest(max(options.limit, 1), asked, key)[: options.limit]
    if absent := sorted(number for number in wanted if not 1 <= number <= totals.rows):
        raise UsageError(f"There is no row {absent[0]}: {source.name} has rows 1 to {totals.rows}.")
    samples = [r.nbest[0] for r in rows if r.nbest and r.nbest[0].get("token_ids")][:_SAMPLES]
    return View(
        title=source.name,
        record=record,
        figures=[*(quality.figures if quality else ()), *totals.figures()],
        rows=rows,
        total=totals.rows,
        sort=options.sort,
        speller=find_speller(samples, options.model, record),
        quality=quality.name if quality else None,
    )
