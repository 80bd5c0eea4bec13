"""A memory's entries, from whatever holds them."""

import functools
import itertools
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from enum import IntEnum
from pathlib import Path
from typing import Any, NamedTuple

from beamkit.errors import DataError, UsageError
from beamkit.formats import bilingual
from beamkit.formats.columns import Row, find_column, text_column, value_at, with_words
from beamkit.formats.documents import KINDS, kind_of
from beamkit.formats.documents.pairs import read_pairs
from beamkit.formats.files import Files
from beamkit.formats.memory import is_table
from beamkit.formats.results import as_text
from beamkit.formats.source import Source
from beamkit.formats.tables import format_of, suffix_of, tmx
from beamkit.messages import listed
from beamkit.scoring.results import Predictions
from beamkit.tasks.translate.columns import RESULT_COLUMNS
from beamkit.text.languages import Language

# What a person may call a column that they add to a result.
_CORRECTIONS = ("correction", "corrections", "corrected", "post-edit", "postedit", "post_edit")


class Standing(IntEnum):
    MACHINE = 0  # known to be a model's, untouched
    GIVEN = 1
    CORRECTED = 2


class Entry(NamedTuple):
    """`flags` are those that a job gave it, with spaces between."""

    source: str
    target: str
    standing: int = Standing.GIVEN
    flags: str = ""


class Wanted(NamedTuple):
    """How a job finds its texts, which is how they are found in its earlier results."""

    languages: tuple[Language, Language]
    column: str | None
    usual_columns: Sequence[str]


def _from_tmx(path: Path, files: Files, wanted: Wanted) -> Iterator[Entry]:
    @functools.cache
    def sides(codes: tuple[str, ...]) -> tuple[str | None, str | None]:
        source = wanted.languages[0].among(codes)
        return source, wanted.languages[1].among(code for code in codes if code != source)

    seen, has_pairs = dict[str, None](), False
    for sides_given, notes in tmx.units(files.file(path)):
        seen |= dict.fromkeys(texts := dict(sides_given))
        source, target = sides(tuple(texts))
        if source and target:
            has_pairs = True
            standing = Standing.MACHINE if notes.get("origin") == "model" else Standing.GIVEN
            yield Entry(texts[source], texts[target], standing, notes.get("flags", ""))
    if seen and not has_pairs:
        names = " and ".join(one.name for one in wanted.languages)
        raise DataError(f"{path} has no unit in both {names}. It has {listed(seen)}.")


def _prefixes(names: Sequence[Any]) -> list[str]:
    bare = (name.strip() for name in names if isinstance(name, str))
    own = (name for name in bare if name.lower().endswith("prediction") and " " not in name)
    return [name[: -len("prediction")] for name in own]


def _check_language(name: str, declared: Any, wanted: Language) -> None:
    try:
        found = Language.parse(declared) if isinstance(declared, str) else wanted
    except UsageError as error:
        raise DataError(f"{name}, target_language: {error}") from error
    if found.code != wanted.code:
        raise DataError(f"{name} has translations into {found.name}, and not {wanted.name}.")


def _text_column(source: Source, prefix: str, wanted: Wanted) -> str:
    """A job on several columns names each result after its column."""
    is_language = prefix[:-1] in wanted.languages[1].column_names  # of a column of references
    named = [name for name in source.fields if prefix.endswith(f"{name}_") and not is_language]
    recorded = Predictions(source, f"{prefix}prediction").record.get("columns", {}).get("text")
    given = wanted.column and find_column(source, wanted.column)
    if found := max(named, key=len, default=None) or (recorded in source.fields and recorded):
        return str(found)
    taken = {one.lower() + name for one in _prefixes(source.columns) for name in RESULT_COLUMNS}
    taken |= set(_CORRECTIONS)
    fields = {name: kind for name, kind in source.fields.items() if name.lower() not in taken}
    rest = replace(source, fields=fields, is_lone_object=False)
    column = given or text_column(rest, None, wanted.usual_columns)
    if source.total and not (given or column in wanted.usual_columns or with_words(rest, [column])):
        raise DataError(f"{source.name} has predictions, but not the texts that they translate.")
    return column


def _result_entry(text: str, own: Row) -> Entry:
    """`own` has the row's result columns, without their prefix."""
    prediction, nbest, mark = as_text(own["prediction"]), own["nbest"], own["correction"]
    if isinstance(mark, str) and mark.strip().lower() not in ("", "true", "false"):
        return Entry(text, mark, Standing.CORRECTED)
    best = nbest[0] if isinstance(nbest, list) and nbest else None
    written = best.get("text") if isinstance(best, Mapping) else best
    if str(mark).lower() == "true" or own["error"] or written not in (None, prediction):
        return Entry(text, prediction, Standing.CORRECTED)
    flags = " ".join(map(str, own["flags"])) if isinstance(own["flags"], list) else own["flags"]
    is_untouched = written is not None or mark is False
    return Entry(text, prediction, Standing(not is_untouched), as_text(flags))


def _own_prefixes(source: Source, wanted: Wanted) -> list[str]:
    """Of several results, those of a job on several columns, or the one named for the language."""
    prefixes, names = _prefixes(source.columns), wanted.languages[1].column_names
    if len(prefixes) == 1 or all(any(map(x[:-1].endswith, source.fields)) for x in prefixes):
        return prefixes
    if named := [one for one in prefixes if one.strip("_-.").lower() in map(str.lower, names)]:
        return named
    raise DataError(
        f"{source.name} has several results: {listed([f'{one}prediction' for one in prefixes])}. "
        f"Keep one, or call the one to reuse {wanted.languages[1].code}_prediction."
    )


def _from_results(source: Source, wanted: Wanted) -> Iterator[Entry]:
    language = find_column(source, "target_language")
    check = functools.cache(lambda one: _check_language(source.name, one, wanted.languages[1]))
    for prefix in _own_prefixes(source, wanted):
        check(Predictions(source, f"{prefix}prediction").record.get("task", {}).get("target"))
        text = _text_column(source, prefix, wanted)
        columns = {name: find_column(source, prefix + name) for name in RESULT_COLUMNS[:4]}
        added = (find_column(source, prefix + name) for name in _CORRECTIONS)
        columns["correction"] = next(filter(None, added), None)
        for row in source.rows():
            check((language and as_text(row.get(language))) or None)
            own = {name: column and value_at(row, column) for name, column in columns.items()}
            yield _result_entry(as_text(value_at(row, text)), own)


def _from_grid(path: Path, grid: Any, wanted: Wanted) -> Iterator[Entry]:
    return (Entry(*pair[:2]) for pair in bilingual.pairs_in(path, grid, wanted.languages))


def _from_table(path: Path, files: Files, wanted: Wanted) -> Iterator[Entry]:
    if grid := bilingual.object_grid(path, files, wanted.languages):
        return _from_grid(path, grid, wanted)
    source = bilingual.open_cells(path, files, wanted.languages, None)
    rows = itertools.islice(source.rows(), bilingual.MOST_TITLE_ROWS)
    for number, row in enumerate(rows if format_of(path) in bilingual.CELL_FORMATS else (), 1):
        # In two columns, `Prediction` is more likely a text than a heading.
        cells = [cell for cell in row.values() if cell]
        if _prefixes(cells[1:]) and (len(cells) > 2 or number == 1):
            files.paths.pop()
            source = files.open(path, files.common, may_be_result=True)
            break
    if _prefixes(source.columns):
        return _from_results(source, wanted)
    return _from_grid(path, bilingual.grid_of(path, source, wanted.languages), wanted)


def _from_python(given: Any, files: Files, wanted: Wanted) -> Iterator[Entry]:
    if is_table(given):
        source = files.open(given, files.common, name="The memory")
        if _prefixes(source.columns):
            return _from_results(source, wanted)
        name = Path("memory.arrow")
        return _from_grid(name, bilingual.grid_of(name, source, wanted.languages), wanted)
    if not all(isinstance(side, str) for pair in given.items() for side in pair):
        raise UsageError("A dict given as --memory must map each text to its translation.")
    return itertools.starmap(Entry, given.items())


def _from_file(path: Path, files: Files, wanted: Wanted) -> Iterator[Entry]:
    if (kind := kind_of(path)) in ("po", "xliff"):
        file = files.document(path, kind, wanted.languages[1].code_page, shared=True)
        return itertools.starmap(Entry, read_pairs(file, *wanted.languages))
    if kind in KINDS and suffix_of(path) != ".json":
        raise UsageError(
            f"{path} has only one language. --memory takes TMX, PO, XLIFF, a table of two "
            "columns, or a job's results."
        )
    return (_from_tmx if format_of(path) == "tmx" else _from_table)(path, files, wanted)


def read_entries(given: Any, files: Files, wanted: Wanted) -> Iterator[Entry]:
    """From a file, a dict or a table. What has no translation yet is left out."""
    read = _from_file if isinstance(given, os.PathLike) else _from_python
    return (one for one in read(given, files, wanted) if one.source.strip() and one.target.strip())
