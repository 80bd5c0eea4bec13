"""Predictions and references, read side by side for scoring."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from beamkit.data.columns import find_column, text_column, value_at
from beamkit.data.predictions import find_prefix, result_rows, source_rows
from beamkit.data.source import Source
from beamkit.errors import DataError, UsageError
from beamkit.metrics.report import System

_USUAL_REFERENCES = ("reference", "references", "target", "highlights", "summary")


def read_system(
    source: Source, column: str | None = None, prefix: str | None = None, with_nbest: bool = True
) -> System:
    """The predictions of a result of beamkit's; else the texts of `column`, or of the only one."""
    if column is not None and prefix is not None:
        raise UsageError("--column and --result-prefix both choose the predictions; give one.")
    texts: list[str | None] = []
    nbest = []
    if column is None and (prefix := find_prefix(source, prefix)) is not None:
        for row in result_rows(source, prefix):
            texts.append(row.prediction)
            nbest.append([one["text"] for one in row.nbest] if with_nbest else [])
    else:
        path = text_column(source, column, ("translation", "hypothesis", "output"))
        texts = [value_at(row, path) for row in source_rows(source)]
        for number, text in enumerate(texts, 1):
            if not isinstance(text, str | None):
                raise DataError(f"{source.name}, row {number}: {path!r} is not text.")
    if not texts:
        raise DataError(f"{source.name} has no rows to score.")
    return System([text or "" for text in texts], nbest, texts.count(None))


def check_length(source: Source, rows: int, predictions: Source, expected: int) -> None:
    if rows != expected:
        raise DataError(
            f"{predictions.name} has {expected:,} rows and {source.name} has {rows:,}. They must "
            "match row for row. To score only the first N of each, pass --limit N."
        )


def _reference_column(source: Source, asked: str | None) -> str:
    if asked is not None:
        if (found := find_column(source, asked)) or asked in source.columns:
            return found or asked
        problem = f"has no column {asked!r}"
    else:
        usual = [found for name in _USUAL_REFERENCES if (found := find_column(source, name))]
        for fitting in (usual, list(source.fields), ["text"] * (source.total == 0)):
            if len(fitting) == 1:
                return fitting[0]
        problem = "has several columns"
    listed = ", ".join(map(repr, list(source.fields)[:30]))
    raise DataError(f"{source.name} {problem}. Name one with --reference-column: {listed}.")


def _texts(value: Any) -> list[str]:
    """A list holds several references. An object or a number stands for its JSON."""
    values = value if isinstance(value, list) else [value]
    return [
        one if isinstance(one, str) else json.dumps(one, ensure_ascii=False, default=str)
        for one in values
        if one is not None
    ]


def read_references(
    sources: Sequence[Source], column: str | None, predictions: Source, rows: int
) -> list[list[str]]:
    """Each row's references: from `sources`, or, given none, from beside the predictions."""
    if not sources and column is None:
        raise UsageError(
            "There is nothing to score against. Pass --reference FILE, or --reference-column "
            "if the references are in the same file."
        )
    references: list[list[str]] = [[] for _ in range(rows)]
    for source in sources or [predictions]:
        path = _reference_column(source, column)
        found = [_texts(value_at(row, path)) for row in source_rows(source)]
        check_length(source, len(found), predictions, rows)
        for own, more in zip(references, found, strict=True):
            own += more
    if [] in references:
        raise DataError(f"Row {references.index([]) + 1} has no reference: its value is missing.")
    return references


def recorded_language(record: Mapping[str, Any]) -> str | None:
    """The language that a result was translated into, if it says."""
    return record.get("task", {}).get("target")
