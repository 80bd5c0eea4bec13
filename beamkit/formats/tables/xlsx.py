"""Excel's workbooks: one sheet, with every cell as text."""

import contextlib
import datetime
import io
import re
import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import openpyxl
from lxml.etree import SerialisationError
from openpyxl.cell import WriteOnlyCell
from openpyxl.utils.escape import unescape

from beamkit.errors import BeamkitError, DataError, first_line
from beamkit.formats.file import File
from beamkit.formats.results import Results
from beamkit.formats.source import Source
from beamkit.formats.tables.grid import read_grid
from beamkit.formats.tables.header import Line
from beamkit.messages import listed, warn

_SHEET_ROWS, _SHEET_COLUMNS, _CELL_CHARACTERS = 1_048_575, 16_384, 32_767
# What XML cannot hold, and an underscore that would be read as the start of such an escape.
_NEEDS_ESCAPE = re.compile(r"[\x00-\x08\x0b-\x1f\ud800-\udfff\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")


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


def _pick_sheet(file: File, book: Any) -> str:
    asked, titles = file.options.sheet, [str(sheet.title) for sheet in book.worksheets]
    if found := [title for title in titles if asked and title.casefold() == asked.casefold()]:
        return found[0]
    filled = [
        str(sheet.title)
        for sheet in book.worksheets
        if sheet.sheet_state == "visible"
        and any(cell.value is not None for row in _rows(sheet) for cell in row)
    ] or titles[:1]
    problem = "has several sheets" if asked is None else f"has no sheet {asked!r}"
    if len(filled) > 1 or (asked is not None and not file.shared):
        raise DataError(f"{file.name} {problem}. Name one with --sheet: {listed(filled)}.")
    if asked is not None:
        warn(f"The workbook {file.name} {problem}, so its only one is read, {filled[0]!r}.")
    return filled[0]


def _lines(file: File) -> Iterator[Line]:
    with contextlib.ExitStack() as stack:

        def book(values: bool) -> Any:
            data = stack.enter_context(Path(file.path).open("rb"))
            return openpyxl.load_workbook(data, read_only=True, data_only=values)

        written = book(values=False)
        title = _pick_sheet(file, written)
        computed = None  # the same sheet with its formulas' results, opened at the first formula
        for number, row in enumerate(_rows(written[title]), 1):
            if formulas := [at for at, cell in enumerate(row) if cell.data_type == "f"]:
                computed = computed or enumerate(_rows(book(values=True)[title]), 1)
                results = next(cells for at, cells in computed if at == number)
                for at in formulas:
                    if results[at].value is None and results[at].data_type == "n":
                        raise DataError(
                            f"{file.name}, cell {row[at].coordinate}, is a formula that was never "
                            "calculated. Open the file in a spreadsheet and save it."
                        )
                row = results
            cells = [_text(cell) for cell in row]
            yield Line(number, cells if any(cells) or len(cells) > 1 else [])


def read(file: File) -> Source:
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="openpyxl")  # about styles and extensions
            return read_grid(file, _lines(file), "row")
    except (BeamkitError, Warning):
        raise
    except Exception as error:  # zipfile's, the XML parser's, or one of openpyxl's many
        raise DataError(
            f"Cannot read {file.name} as a workbook ({first_line(error)}). Save it as .xlsx."
        ) from error


def _cell(sheet: Any, text: str) -> Any:
    """As text, so that it is not run as a formula and does not lose its zeros."""
    text = _NEEDS_ESCAPE.sub(lambda match: f"_x{ord(match[0]):04X}_", text)
    if len(text) > _CELL_CHARACTERS:
        raise DataError(
            f"A cell holds {_CELL_CHARACTERS:,} characters, and {text[:30]!r}... has more. Run "
            "the job again with --format csv."
        )
    cell = WriteOnlyCell(sheet, text)
    cell.data_type = "s"
    return cell


def write(file: IO[bytes], results: Results) -> None:
    if (results.source.total or 0) > _SHEET_ROWS or len(next(results.cells())) > _SHEET_COLUMNS:
        raise DataError(
            f"A sheet holds {_SHEET_ROWS:,} rows and {_SHEET_COLUMNS:,} columns. Write .csv."
        )
    book = openpyxl.Workbook(write_only=True)
    sheet, packed = book.create_sheet("results"), io.BytesIO()
    try:
        for texts in results.cells():
            sheet.append([_cell(sheet, text) for text in texts])
        book.save(packed)  # a zip file that failed on the disk would fail again when it is dropped
    except SerialisationError as error:  # openpyxl keeps the sheet in a temporary file
        raise OSError(f"{error} in {tempfile.gettempdir()}, which may be full") from error
    finally:
        with contextlib.suppress(Exception):
            sheet.close()
    file.write(packed.getbuffer())
