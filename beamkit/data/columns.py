"""Finding the column to work on."""

import itertools
import re
from collections.abc import Mapping, Sequence
from typing import Any

from beamkit.data.source import Row, Source, as_rows
from beamkit.errors import DataError

_CHUNKS_SAMPLED = 4
# A number, date, key or address: no letter, or one word that has a digit or a joining sign in it.
_CODE = re.compile(r"[\W\d_]*|(?=.*(\d|\w[_./@:]+\w))[!-~]+|true|false", re.IGNORECASE)


def value_at(row: Row, path: str) -> Any:
    """`row[path]`, where a dot may also lead into a nested field. None if it is not there."""
    if path in row:
        return row[path]
    for name, value in row.items():
        if isinstance(value, Mapping) and path.startswith(f"{name}."):
            return value_at(value, path[len(name) + 1 :])
    return None


def _loose(name: str) -> str:
    return name.strip().casefold()


def find_column(source: Source, name: str) -> str | None:
    """The field of that name; failing that, the only one that differs in case or padding alone."""
    if name in source.fields:
        return name
    alike = [field for field in source.fields if _loose(field) == _loose(name)]
    return alike[0] if len(alike) == 1 else None


def _with_words(source: Source, fields: Sequence[str]) -> list[str]:
    """Those of `fields` that hold more than codes in the first rows."""
    chunks = itertools.islice(source.chunks(), _CHUNKS_SAMPLED)
    rows = [row for chunk in chunks for row in as_rows(chunk)]
    return [
        field
        for field in fields
        if any(
            isinstance(value := value_at(row, field), str)
            and not _CODE.fullmatch(value[:200].strip())
            for row in rows
        )
    ]


def text_column(source: Source, asked: str | None, usual: Sequence[str]) -> str:
    """The column asked for, else the only one of `usual`, else the only one that holds words."""
    if source.total == 0 and not source.fields:
        return asked or "text"
    texts = [field for field, is_text in source.fields.items() if is_text]
    if asked is not None:
        if found := find_column(source, asked):
            return found
        problem = f"has no column {asked!r}"
    else:
        named = list({found: None for name in usual if (found := find_column(source, name))})
        fitting = named or texts
        if len(fitting) > 1:
            fitting = _with_words(source, fitting) or fitting
        if len(fitting) == 1 or (fitting and source.total == 0):
            return fitting[0]
        problem = "has several columns of text" if texts else "has no column of text"
    listed = ", ".join(map(repr, list(texts or source.fields)[:30]))
    raise DataError(f"{source.name} {problem}. Name one with --column: {listed}.")
