"""A grid of cells as named rows: finding the header under titles, and dropping empty rows."""

import dataclasses
import itertools
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import pyarrow as pa

from beamkit.data.source import Row, Source, chunked
from beamkit.errors import DataError

SAMPLE_ROWS = 200
_MOST_TITLE_ROWS = 20
_KNOWN_NAMES = {"text", "source", "sentence", "prompt", "question", "article", "document", "input"}
_NUMBER = re.compile(r"[-+]?\d[\d.,]*")
_SENTENCE = re.compile(r"\s\S.*[^\W\d][.!?…]$|[。！？!]$|(\S+\s+){7}")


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
    def has_known_name(self) -> bool:
        return any(cell.casefold() in _KNOWN_NAMES for cell in self.filled)

    @property
    def may_be_header(self) -> bool:
        filled = self.filled
        if not filled or filled[0].endswith(":") or filled[0].startswith("# "):
            return False
        prose = any(len(cell) > 100 or _SENTENCE.search(cell) for cell in filled)
        return self.has_known_name or not (prose or _NUMBER.fullmatch(filled[0]))


def _find_header(name: str, unit: str, sample: Sequence[Line]) -> Line:
    """The first row that is as wide as the table. Narrower ones above it are titles."""
    lines = [line for line in sample if line.extent]
    top = lines[:_MOST_TITLE_ROWS]
    widths = Counter(line.extent for line in lines[len(lines) // 3 :])
    width = max(widths, key=lambda extent: (widths[extent], extent))
    first = next((line for line in top if line.extent >= width), top[0])
    # A header that names the text is trusted above the table's width, and below rows that are as
    # wide as the table but are no header or are set off from it.
    for above, line in zip([None, *top], top, strict=False):
        if line.has_known_name and line.may_be_header:
            if above is None or line.number <= first.number:
                if line.extent >= width or above is None:
                    return line
            elif not first.may_be_header or line.extent > first.extent or _apart(above, line):
                if not any(_SENTENCE.search(cell) for cell in line.filled):
                    return line
            else:
                break
    if first.may_be_header:
        return first
    raise DataError(
        f"{name}, {unit} {first.number}, reads as data rather than as a header: "
        f"{', '.join(first.filled)!r:.80}. Give the header's {unit} with --header-row "
        f"{first.number}, or --header-row 0 if there is none."
    )


def _apart(above: Line, line: Line) -> bool:
    return line.number > above.number + 1


def _keeps_empty_cells(header: Line) -> bool:
    """In one column, "" is an empty text. In a result, empty cells are an empty line's row."""
    names = header.filled
    is_result = all(any(name.endswith(own) for name in names) for own in ("prediction", "error"))
    return len(header.cells) == 1 or is_result


def grid_source(
    name: str,
    lines: Callable[[], Iterator[Line]],
    header_row: int | None,
    limit: int | None,
    unit: str = "line",
) -> Source:
    """Every value stays the text that it was. `header_row` 0 says that there is no header."""
    sample = list(itertools.islice((line for line in lines() if line.extent), SAMPLE_ROWS))
    if not sample:
        return Source(name, [], {}, 0, lambda: iter(()), pa.schema([]))
    if header_row is None:
        header = _find_header(name, unit, sample)
    elif header_row == 0:
        header = Line(0, [""] * max(len(line.cells) for line in sample))
    else:
        header = next((line for line in lines() if line.number == header_row), Line(0, []))
        if not header.extent:
            raise DataError(f"{name} has no header in {unit} {header_row}. Check --header-row.")
    width = len(header.cells)
    empty_row = [""] * width if _keeps_empty_cells(header) else None

    def body() -> Iterator[Line]:
        below = (line for line in lines() if line.number > header.number)
        return itertools.islice(
            (line for line in below if line.extent or line.cells == empty_row), limit
        )

    used, total = {at for at, cell in enumerate(header.cells) if cell.strip()}, 0
    for line in body():
        total += 1
        if unit == "line" and line.extent > width:  # a separator inside a text shifts its row
            raise DataError(
                f"{name}, line {line.number}, has {line.extent} cells, and the header in line "
                f"{header.number} has {width}. Put quotes around a text that holds the separator, "
                "or set --delimiter, --header-row or --input-format text."
            )
        used.update(at for at, cell in enumerate(line.cells) if cell.strip())
    titles = [*header.cells, *[""] * (max(used, default=0) + 1)]
    places = [(titles[at].strip() or f"column_{at + 1}", at) for at in sorted(used)]
    names = [column for column, _ in places]

    def rows() -> Iterator[Row]:
        for _, cells in body():
            yield {column: cells[at] if at < len(cells) else "" for column, at in places}

    schema = pa.schema([(column, pa.string()) for column in names])
    source = Source(name, names, dict.fromkeys(names, True), total, lambda: chunked(rows()), schema)
    if header_row is None and header.number > sample[0].number:
        note = f"{name}: the header is in {unit} {header.number}; what is above it is left out."
        return dataclasses.replace(source, notes=(note,))
    return source
