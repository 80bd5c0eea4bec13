"""Finding the column to work on."""

from collections.abc import Mapping, Sequence
from typing import Any

from beamkit.data.source import Row, Source
from beamkit.errors import DataError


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


def text_column(source: Source, asked: str | None, usual: Sequence[str]) -> str:
    """The column asked for, else the only one that holds text, else the only one of `usual`."""
    if source.total == 0 and not source.fields:
        return asked or "text"
    texts = [field for field, is_text in source.fields.items() if is_text]
    if asked is not None:
        if found := find_column(source, asked):
            return found
        problem = f"has no column {asked!r}"
    else:
        named = {found for name in usual if (found := find_column(source, name))}
        for fitting in (texts, list(named)):
            if len(fitting) == 1:
                return fitting[0]
        problem = "has several columns of text" if texts else "has no column of text"
    listed = ", ".join(map(repr, list(texts or source.fields)[:30]))
    raise DataError(f"{source.name} {problem}. Name one with --column: {listed}.")
