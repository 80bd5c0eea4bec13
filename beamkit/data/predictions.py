"""Reading results back, to score them or to look at them."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from beamkit.data.formats import format_of
from beamkit.data.results import FORMAT_VERSION
from beamkit.data.source import Row, Source, as_rows
from beamkit.errors import DataError

# The apostrophe that keeps a spreadsheet from running a generated text as a formula.
_GUARD = re.compile(r"^'(?=\s*[-+=@＝＋－＠]|[\t\r])")


@dataclass(frozen=True)
class ResultRow:
    """`number` counts from 1, like lines. `values` holds every column, the input's included."""

    number: int
    values: Row
    prediction: str | None
    nbest: Sequence[Mapping[str, Any]] = ()
    error: str | None = None
    flags: Sequence[str] = ()


def source_rows(source: Source) -> Iterator[Row]:
    for chunk in source.chunks():
        yield from as_rows(chunk)


def parse_record(text: str | bytes | None, name: str) -> dict[str, Any]:
    """How a result was made, or nothing if `text` is not a record of beamkit's."""
    try:
        record = json.loads(text or "")
    except ValueError:
        return {}
    if not isinstance(record, dict) or not isinstance(record.get("format_version"), int):
        return {}
    if record["format_version"] > FORMAT_VERSION:
        raise DataError(
            f"{name} is in result format {record['format_version']}, and this beamkit reads up "
            f"to {FORMAT_VERSION}. Upgrade beamkit."
        )
    return record


def stored_record(source: Source) -> dict[str, Any]:
    metadata = None if source.schema is None else source.schema.metadata
    return parse_record((metadata or {}).get(b"beamkit"), source.name)


def find_prefix(source: Source, asked: str | None) -> str | None:
    """The prefix of the source's result columns; None if it has none."""
    found = [c.removesuffix("prediction") for c in source.columns if c.endswith("prediction")]
    if asked is not None:
        if asked not in found and source.total != 0:
            raise DataError(f"{source.name} has no column {asked + 'prediction'!r}.")
        return asked
    whole = [prefix for prefix in found if f"{prefix}error" in source.columns]
    if len(whole) > 1:
        raise DataError(
            f"{source.name} holds several results. Choose one with --result-prefix: "
            f"{', '.join(map(repr, whole))}."
        )
    return whole[0] if whole else "" if "" in found else None


def _is_list_of(values: Any, *kinds: type) -> bool:
    return values is None or (isinstance(values, list) and set(map(type, values)) <= set(kinds))


def _is_hypothesis(one: Any) -> bool:
    return (
        isinstance(one, Mapping)
        and isinstance(one.get("text"), str)
        and _is_list_of(one.get("token_ids"), int)
        and _is_list_of(one.get("token_logprobs"), float, int, type(None))
    )


def result_rows(source: Source, prefix: str) -> Iterator[ResultRow]:
    guarded = format_of(Path(source.name)) in ("csv", "tsv") and f"{prefix}flags" in source.columns
    for number, row in enumerate(source_rows(source), 1):
        prediction, nbest, error = (row.get(prefix + n) for n in ("prediction", "nbest", "error"))
        if not isinstance(prediction, str | None):
            raise DataError(f"{source.name}, row {number}: the prediction is not text.")
        if nbest is not None and not (isinstance(nbest, list) and all(map(_is_hypothesis, nbest))):
            raise DataError(f"{source.name}, row {number}: nbest is not a list of hypotheses.")
        # A table of text has no null: there, a row that did not fail has an empty error.
        error = str(error) if error else None
        prediction = _GUARD.sub("", prediction) if guarded and prediction else prediction
        flags = row.get(f"{prefix}flags")
        flags = (
            flags.split() if isinstance(flags, str) else flags if _is_list_of(flags, str) else ()
        )
        yield ResultRow(number, row, None if error else prediction, nbest or (), error, flags or ())
