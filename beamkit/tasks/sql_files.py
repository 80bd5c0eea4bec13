"""Gold and predicted queries, from beamkit's result files and from Spider's and BIRD's."""

import json
import re
from collections.abc import Container, Iterator, Sequence
from pathlib import Path
from typing import Any

from beamkit.data.columns import find_column, value_at
from beamkit.data.lines import read_lines
from beamkit.data.readers import open_source
from beamkit.data.source import Row, Source, as_rows
from beamkit.errors import DataError
from beamkit.metrics.execution.scoring import Gold, Prediction

_BIRD_MARK = "\t----- bird -----\t"
_GOLD_COLUMNS = ("query", "SQL", "gold", "gold_sql")
_PREDICTION_COLUMNS = ("prediction", "query", "SQL")


def _rows(source: Source) -> Iterator[Row]:
    return (row for chunk in source.chunks() for row in as_rows(chunk))


def _column(source: Source, asked: str | None, usual: Sequence[str], option: str) -> str:
    names = [asked] if asked else [*usual, *["text"] * (list(source.columns) == ["text"])]
    for name in names:
        if found := find_column(source, name):
            return found
    if not source.fields:
        return names[0]
    raise DataError(
        f"{source.name} has no column {' or '.join(map(repr, names))}. Name one with {option}: "
        f"{', '.join(map(repr, list(source.fields)[:30]))}."
    )


def _text(value: Any, source: Source, number: int) -> str | None:
    if not isinstance(value, str | None):
        raise DataError(f"{source.name}, row {number}: {value!r:.40} is not a query.")
    return value


def _split(line: str, db_ids: Container[str] | None = None) -> tuple[str, str | None]:
    """QUERY<tab>DB_ID. A query may have tabs of its own, so the end must look like a db_id."""
    sql, tab, last = line.rstrip().rpartition("\t")
    known = re.fullmatch(r"[\w.-]+", last) if db_ids is None else last in db_ids
    return (sql, last) if tab and known else (line, None)


def read_gold(name: str, column: str | None) -> list[Gold]:
    source = open_source(name)
    at = _column(source, column, _GOLD_COLUMNS, "--gold-column")
    db_id = find_column(source, "db_id")
    level = find_column(source, "hardness") or find_column(source, "difficulty")
    golds = []
    for number, row in enumerate(_rows(source), 1):
        sql = _text(value_at(row, at), source, number) or ""
        if list(source.columns) == ["text"]:
            golds.append(Gold(*_split(sql)))
        else:
            label = level and value_at(row, level)
            golds.append(Gold(sql, db_id and value_at(row, db_id), str(label) if label else None))
    return golds


def _bird(name: str) -> list[Prediction] | None:
    """BIRD's submissions: one JSON object, from each row's number to its query and database."""
    if Path(name).suffix.lower() != ".json" or not Path(name).is_file():
        return None
    try:
        entries = json.loads("\n".join(read_lines(name)))
    except ValueError:
        return None  # the usual reader will say what is wrong
    if not isinstance(entries, dict):
        return None
    if not all(key.isdecimal() for key in entries):
        raise DataError(f"{name} must hold a JSON array of rows, or an object with numbered keys.")
    # Counted from 0, the keys are places. Otherwise they are question ids, in the gold's order.
    places = sorted(entries, key=int)
    keys = places if list(map(int, places)) == list(range(len(places))) else list(entries)
    texts = (entries[key] if isinstance(entries[key], str) else "" for key in keys)
    parts = (text.partition(_BIRD_MARK) for text in texts)
    return [Prediction(sql, db_id=db_id.strip() or None) for sql, _, db_id in parts]


def read_predictions(name: str, column: str | None, db_ids: Container[str]) -> list[Prediction]:
    if column is None and (submitted := _bird(name)) is not None:
        return submitted
    source = open_source(name)
    at = _column(source, column, _PREDICTION_COLUMNS, "--column")
    # The other result columns have the same --result-prefix.
    prefix = at.removesuffix("prediction") if at.endswith("prediction") else None
    db_id, predictions = find_column(source, "db_id"), []
    for number, row in enumerate(_rows(source), 1):
        sql = _text(value_at(row, at), source, number)
        if list(source.columns) == ["text"]:
            text, named = _split(sql or "", db_ids)
            predictions.append(Prediction(text, db_id=named))
            continue
        listed, error = (
            None if prefix is None else row.get(prefix + n) for n in ("nbest", "error")
        )
        nbest = None
        if isinstance(listed, list):
            texts = (one.get("text") if isinstance(one, dict) else one for one in listed)
            nbest = tuple(_text(text, source, number) or "" for text in texts)
        predictions.append(Prediction(sql, nbest, db_id and value_at(row, db_id), error or None))
    return predictions


def check_aligned(predictions: Sequence[Prediction], golds: Sequence[Gold]) -> None:
    if len(predictions) != len(golds):
        raise DataError(
            f"There are {len(predictions)} predictions and {len(golds)} gold queries. They must "
            "match row for row; --limit takes the first rows of both."
        )
    for number, (prediction, gold) in enumerate(zip(predictions, golds, strict=True), 1):
        if prediction.db_id and gold.db_id and str(prediction.db_id) != str(gold.db_id):
            raise DataError(
                f"Row {number} is about {prediction.db_id!r} in the predictions and {gold.db_id!r} "
                "in the gold file. The two must have the same questions in the same order."
            )
