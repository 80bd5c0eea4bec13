"""One sheet of an xlsx workbook, as text cells."""

import contextlib
import datetime
import re
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import openpyxl
from openpyxl.utils.escape import unescape

from beamkit.data.grid import Line
from beamkit.errors import DataError, first_line


def _text(cell: Any) -> str:
    value = cell.value
    if isinstance(value, str):
        return unescape(value)
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, int | float) and value == int(value):
        padded = re.fullmatch(r"0+", cell.number_format or "")  # how a spreadsheet keeps 007
        return str(int(value)).zfill(len(padded[0]) if padded else 0)
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return value.date().isoformat()
    return "" if value is None else str(value)


def _rows(sheet: Any) -> Iterator[Any]:
    sheet.reset_dimensions()  # some programs declare a wrong size, which would cut the sheet
    return iter(sheet.iter_rows())


def _pick_sheet(name: str, book: Any, asked: str | None) -> str:
    titles = [sheet.title for sheet in book.worksheets]
    if asked is None:
        titles = [
            sheet.title
            for sheet in book.worksheets
            if sheet.sheet_state == "visible"
            and any(cell.value is not None for row in _rows(sheet) for cell in row)
        ] or titles[:1]
    found = [title for title in titles if asked is None or title.casefold() == asked.casefold()]
    if len(found) == 1:
        return str(found[0])
    problem = "has several sheets" if asked is None else f"has no sheet {asked!r}"
    raise DataError(f"{name} {problem}. Name one with --sheet: {', '.join(map(repr, titles))}.")


def _lines(name: str, path: str, asked: str | None) -> Iterator[Line]:
    with contextlib.ExitStack() as stack:

        def book(values: bool) -> Any:
            file = stack.enter_context(Path(path).open("rb"))
            return openpyxl.load_workbook(file, read_only=True, data_only=values)

        written = book(values=False)
        title = _pick_sheet(name, written, asked)
        computed = None  # the same sheet with its formulas' results, opened at the first formula
        for number, row in enumerate(_rows(written[title]), 1):
            if formulas := [at for at, cell in enumerate(row) if cell.data_type == "f"]:
                computed = computed or enumerate(_rows(book(values=True)[title]), 1)
                results = next(cells for at, cells in computed if at == number)
                for at in formulas:
                    if results[at].value is None and results[at].data_type == "n":
                        raise DataError(
                            f"{name}, cell {row[at].coordinate}, is a formula that was never "
                            "calculated. Open the file in a spreadsheet and save it."
                        )
                row = results
            cells = [_text(cell) for cell in row]
            yield Line(number, cells if any(cells) or len(cells) > 1 else [])


def sheet_lines(name: str, path: str, sheet: str | None) -> Iterator[Line]:
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="openpyxl")  # about styles and extensions
            yield from _lines(name, path, sheet)
    except DataError:
        raise
    except Exception as error:  # zipfile's, the XML parser's, or one of openpyxl's many
        raise DataError(
            f"Cannot read {name} as a workbook ({first_line(error)}). Save it as .xlsx or .csv."
        ) from error
