"""Results for spreadsheets: CSV, TSV and xlsx. They leave `nbest` out."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import IO, Any

from beamkit.data.results import Outcome, ResultColumns
from beamkit.data.source import Chunk, Source, as_rows
from beamkit.data.writers import RowWriter, json_text, plain_value
from beamkit.errors import DataError

_FORMULA = re.compile(r"[\t\r]|\s*[=+\-@＝＋－＠]")
_SIGNED_NUMBER = re.compile(r"[-+]\d+([.,]\d+)?")
_SHEET_ROWS, _CELL_CHARACTERS = 1_048_575, 32_767
# What XML cannot hold, and an underscore that would be read as the start of such an escape.
_NEEDS_ESCAPE = re.compile(r"[\x00-\x08\x0b-\x1f\ud800-\udfff\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")


def _cell(value: Any) -> str:
    if value is None or isinstance(value, str):
        return value or ""
    return json_text(value) if isinstance(value, dict | list | bool) else plain_value(value)


class _TableWriter(RowWriter):
    def _header(self) -> list[str]:
        own = [self._columns.prefix + name for name in ("prediction", "error", "flags")]
        return [*self._source.columns, *own]

    def _generated(self, text: str) -> str:
        return text

    def _rows(self, chunk: Chunk, outcomes: Sequence[Outcome]) -> Iterator[list[str]]:
        for row, outcome in zip(as_rows(chunk), outcomes, strict=True):
            own = [self._generated(text or "") for text in (outcome.prediction, outcome.error)]
            given = [_cell(row.get(name)) for name in self._source.columns]
            yield [*given, *own, " ".join(outcome.flags)]


class CsvWriter(_TableWriter):
    _delimiter = ","

    def _generated(self, text: str) -> str:
        """An apostrophe keeps a spreadsheet from running it. The input's cells stay as they are."""
        return f"'{text}" if _FORMULA.match(text) and not _SIGNED_NUMBER.fullmatch(text) else text

    def _put(self, rows: Iterable[Sequence[str]]) -> None:
        text = io.StringIO(newline="")
        csv.writer(text, delimiter=self._delimiter).writerows(rows)
        self._text(text.getvalue())

    def start(self, file: IO[bytes], metadata: Mapping[str, Any]) -> None:
        super().start(file, metadata)
        self._put([self._header()])

    def write(self, chunk: Chunk, outcomes: Sequence[Outcome]) -> None:
        self._put(self._rows(chunk, outcomes))


class TsvWriter(CsvWriter):
    _delimiter = "\t"


class XlsxWriter(_TableWriter):
    """Every cell is text, so none is run as a formula or loses its zeros."""

    def __init__(self, source: Source, columns: ResultColumns):
        super().__init__(source, columns)
        if (source.total or 0) > _SHEET_ROWS:
            raise DataError(f"A sheet holds {_SHEET_ROWS:,} rows. Write .csv instead.")

    def _put(self, texts: Sequence[str]) -> None:
        from openpyxl.cell import WriteOnlyCell

        cells = []
        for text in texts:
            text = _NEEDS_ESCAPE.sub(lambda match: f"_x{ord(match[0]):04X}_", text)
            if len(text) > _CELL_CHARACTERS:
                raise DataError(
                    f"A cell holds {_CELL_CHARACTERS:,} characters, and {text[:30]!r}... has "
                    "more. Run the job again with --format csv."
                )
            cells.append(WriteOnlyCell(self._sheet, text))
            cells[-1].data_type = "s"
        self._sheet.append(cells)

    def start(self, file: IO[bytes], metadata: Mapping[str, Any]) -> None:
        import openpyxl

        super().start(file, metadata)
        self._book = openpyxl.Workbook(write_only=True)
        self._sheet = self._book.create_sheet("results")
        self._put(self._header())

    def write(self, chunk: Chunk, outcomes: Sequence[Outcome]) -> None:
        for row in self._rows(chunk, outcomes):
            self._put(row)

    def finish(self) -> None:
        self._book.save(self._file)
        super().finish()

    def abandon(self) -> None:
        if not self._sheet.closed:
            self._sheet.close()
