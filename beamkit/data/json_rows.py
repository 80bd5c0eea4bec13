"""JSON Lines, and JSON arrays."""

import json
from collections.abc import Iterable, Iterator
from typing import Any

from beamkit.data.source import Row
from beamkit.errors import DataError


def _row(value: Any, where: str) -> Row:
    if isinstance(value, str):
        return {"text": value}
    if not isinstance(value, dict):
        raise DataError(f"{where}: a row must be a JSON object or string, not {value!r:.40}.")
    return value


def jsonl_rows(name: str, lines: Iterable[str]) -> Iterator[Row]:
    for number, line in enumerate(lines, 1):
        if line.strip():
            try:
                value = json.loads(line)
            except ValueError as error:
                raise DataError(f"{name}, line {number}: not valid JSON ({error}).") from error
            yield _row(value, f"{name}, line {number}")


def json_rows(name: str, lines: Iterable[str]) -> Iterator[Row]:
    try:
        rows = json.loads("\n".join(lines))
    except ValueError as error:
        raise DataError(f"{name} is not valid JSON ({error}).") from error
    if not isinstance(rows, list):
        raise DataError(f"{name} must hold a JSON array of rows.")
    for number, value in enumerate(rows, 1):
        yield _row(value, f"{name}, item {number}")
