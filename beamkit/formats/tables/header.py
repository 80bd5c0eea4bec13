"""Finding a grid's header from its structure: what stands above it, and how it differs below."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from beamkit.errors import DataError
from beamkit.formats.results import result_prefixes
from beamkit.messages import warn

USUAL_TEXT_NAMES = ("text", "source", "sentence", "prompt", "question", "article", "document")

_MOST_TITLE_ROWS = 20
_LABEL = re.compile(r".*:|# .*:.*", re.DOTALL)  # as in "Exported:" or "# Exported: today"
# The first that matches is a cell's kind. Any other cell might be a column's name.
_KINDS = {
    "number": re.compile(r"[-+(]?\d[\d\s.,:/TZ+%)-]*"),
    "key": re.compile(r"(?=.*(\d|\w[./@:]+\w))[!-~]+"),
    "sentence": re.compile(r".*\s.*[^\W\d][.!?…]|.*[。！？!]|(\S+\s+){7}.*|.{100,}", re.DOTALL),
}
_YEAR = re.compile(r"(19|20)\d\d")
_STEM = re.compile(r"[^\W\d_]+[\d_-]|(?=.*\w[./@:]+\w)")


class Line(NamedTuple):
    number: int  # as an editor or a spreadsheet shows it
    cells: list[str]

    @property
    def extent(self) -> int:
        """The cells up to the last that holds something."""
        return next((n for n in range(len(self.cells), 0, -1) if self.cells[n - 1].strip()), 0)

    @property
    def filled(self) -> list[str]:
        return [cell.strip() for cell in self.cells if cell.strip()]

    @property
    def has_only_names(self) -> bool:
        return all(_kind(cell) in ("name", "key") for cell in self.filled)


def _kind(cell: str) -> str:
    return next((kind for kind, form in _KINDS.items() if form.fullmatch(cell[:200])), "name")


def _stem(cell: str) -> str | None:
    """What a column's keys share: a start such as `btn_`, or, as "", being a path."""
    match = None if " " in cell else _STEM.match(cell[:200])
    return match and match[0].rstrip("0123456789")


def _evidence(line: Line, below: Sequence[Line]) -> tuple[int, int]:
    """The numbers of columns in which `line` is like the data below it, and in which it is not."""
    like = unlike = 0
    for at, cell in enumerate(map(str.strip, line.cells)):
        column = [text for x in below if at < len(x.cells) and (text := x.cells[at].strip())]
        if not cell or (at and _YEAR.fullmatch(cell)):
            continue
        kind, kinds = _kind(cell), set(map(_kind, column))
        same_stem = _stem(cell) is not None and 2 * list(map(_stem, column)).count(_stem(cell))
        if (kind in ("number", "sentence") and kind in kinds) or same_stem > len(column):
            like += 1
        elif kind != "sentence" and kinds and kind not in kinds and kinds <= {"number", "key"}:
            unlike += 1
    return like, unlike


def _below_titles(lines: Sequence[Line]) -> int:
    """The place of the table's first row. Titles are labels, or are narrower than the table."""
    widths = Counter(line.extent for line in lines[len(lines) // 3 :])
    width = max(widths, key=lambda extent: (widths[extent], extent))
    for at, line in enumerate(lines[: min(_MOST_TITLE_ROWS, len(lines) - 1)]):
        following, filled = lines[at + 1], line.filled
        if _LABEL.fullmatch(filled[0]) and (width > 1 or filled[0].startswith("#")):
            continue
        is_apart = following.number > line.number + 1
        if line.extent >= width:
            # In a table of one column, only an empty line sets a title off.
            is_title = width == 1 and is_apart and " " in filled[0] and line.has_only_names
            is_title &= " " not in following.filled[0] and following.has_only_names
            # Group names stand over a row of names, which has none of their gaps.
            is_group = len(filled) < width - 1 or not all(map(str.strip, line.cells[1:width]))
            is_group &= len(following.filled) > len(filled) and following.has_only_names
            if not (is_title or (is_group and _evidence(following, lines[at + 2 :])[1])):
                return at
        elif len(filled) > 1 and len(line.cells) >= width and not is_apart:
            if not (following.has_only_names and _evidence(following, lines[at + 2 :])[1]):
                return at  # its last columns have no names
        elif not following.has_only_names and following.extent >= width and not is_apart:
            return at
    return len(lines) - 1 if len(lines) <= _MOST_TITLE_ROWS else 0


def find_header(name: str, unit: str, lines: Sequence[Line]) -> tuple[Line, bool]:
    """The table's first row, and whether it is a header. `lines` are the first that are not empty.

    Unless that is certain, the user is told what was assumed.
    """
    if result_prefixes(lines[0].cells):
        return lines[0], True
    at = _below_titles(lines)
    first, below = lines[at], lines[at + 1 :]
    like, unlike = _evidence(first, below)
    where, cells = f"{unit} {first.number} of {name}", ", ".join(first.filled)[:80]
    as_header = f"If it is the header, pass --header-row {first.number}."
    as_data = "If there is no header, pass --header-row 0."
    if at:
        warn(f"The table starts in {where}. What is above it is left out.")
    if like and not unlike:
        warn(f"There is no header: {where} reads as data, {cells!r}. {as_header}")
        return first, False
    is_prose = "sentence" in map(_kind, first.filled) or _kind(first.filled[0]) == "number"
    if max(like, is_prose) >= max(unlike, 1) and set(first.filled).isdisjoint(USUAL_TEXT_NAMES):
        raise DataError(f"It is not clear what {where} is: {cells!r}. {as_header} {as_data}")
    if like or not (unlike or set(first.filled) & set(USUAL_TEXT_NAMES)):
        warn(f"The header is taken to be {where}: {cells!r}. {as_data}")
    return first, True
