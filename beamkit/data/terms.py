"""Reading a glossary: a term and its translation in each row."""

import json
from collections.abc import Sequence
from pathlib import Path

from beamkit.data.formats import format_of
from beamkit.data.lines import read_text
from beamkit.data.readers import ReadOptions, open_source
from beamkit.data.source import as_rows
from beamkit.errors import DataError, UsageError
from beamkit.text.languages import Language

_SIDES = ({"source", "src", "term", "from"}, {"target", "tgt", "translation", "to"})


def _names(cell: str, side: int, language: Language) -> bool:
    if (
        cell.casefold().removesuffix("term").strip(" _") in _SIDES[side]
        or cell.casefold() in _SIDES[side]
    ):
        return True
    try:
        return Language.parse(cell).code == language.code
    except UsageError:
        return False


def _grid(path: Path) -> list[list[str]]:
    """Every row's cells; a JSON or Parquet file's column names come first."""
    kind = format_of(path)
    if kind == "json":
        try:
            value = json.loads("".join(read_text(str(path))))
        except (ValueError, RecursionError) as error:
            raise DataError(f"{path} is not valid JSON ({error}).") from error
        if isinstance(value, dict) and all(isinstance(one, str) for one in value.values()):
            return [["source", "target"], *map(list, value.items())]
    plain = kind in ("text", "csv", "tsv", "xlsx")
    options = ReadOptions(format="tsv" if kind == "text" else None, header_row=0 if plain else None)
    source = open_source(str(path), options)
    rows = [row for chunk in source.chunks() for row in as_rows(chunk)]
    cells = [[str(row.get(name) or "").strip() for name in source.columns] for row in rows]
    return cells if plain else [list(source.columns), *cells]


def read_glossary(path: Path, languages: Sequence[Language]) -> list[tuple[str, str]]:
    """Two columns, or any number under a header that names the two languages."""
    rows = [row for row in _grid(path) if any(row) and not row[0].startswith("# ")]
    places = [0, 1]
    for number, row in enumerate(rows[:10]):
        named = [
            [at for at, cell in enumerate(row) if cell and _names(cell, side, language)]
            for side, language in enumerate(languages)
        ]
        # Further down, "English, Deutsch" might be an entry: a header follows titles alone.
        if all(named) and all(sum(map(bool, above)) < 2 for above in rows[:number]):
            places, rows = [found[0] for found in named], rows[number + 1 :]
            break
    else:
        if any(any(row[2:]) for row in rows):
            raise DataError(
                f"{path} has more than two columns. Give it a header that names them, such as "
                f"{languages[0].code} and {languages[1].code}, or source and target."
            )
    entries = []
    for row in rows:
        source, target = ([*row, ""][at] for at in places)
        if not (source and target) and len(row) <= 2:
            raise DataError(
                f"{path}: the entry {source or target!r} needs a term and its translation, with a "
                "tab or a comma between them."
            )
        entries += [(source, target)] if source and target else []
    if not entries:
        raise DataError(f"The glossary {path} has no entries.")
    return entries
