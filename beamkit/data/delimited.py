"""CSV and TSV: finding the separator and the use of quotes, and reading the cells."""

import csv
import itertools
import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from beamkit.data.grid import SAMPLE_ROWS, Line
from beamkit.data.lines import MAX_ROW_CHARACTERS, split_lines
from beamkit.errors import DataError

_DELIMITERS = ",;\t|"
_DECLARED = re.compile(r'"?sep=(.)"?[,;\s]*$', re.IGNORECASE)
_FENCE = re.compile(r"```\w*\s*$")
_LONE_CR = re.compile(r"\r(?!\r*\n)")
# The csv module ends a row at a lone CR. Half of a surrogate pair, which decoded text cannot
# hold, stands in for it meanwhile.
_HIDDEN_CR = "\ud800"


@dataclass(frozen=True)
class Delimited:
    name: str
    text: Callable[[], Iterator[str]]
    delimiter: str
    quoted: bool = True
    padded: bool = False  # a space follows each separator

    def raw_lines(self) -> Iterator[str]:
        """The ends are CR only where the file has no LF, as from an old Mac."""
        head = next(self.text(), "")
        if "\r" in head and "\n" not in head:
            lines = split_lines(self.name, self.text(), "\r")
            return (line.removesuffix("\r") + "\n" for line in lines)
        return split_lines(self.name, self.text())

    def lines(self) -> Iterator[Line]:
        csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW_CHARACTERS))
        fenced = _FENCE.match(next(self.raw_lines(), "")) is not None
        reader = csv.reader(
            (
                "\n" if _is_filler(at, line, fenced) else _LONE_CR.sub(_HIDDEN_CR, line)
                for at, line in enumerate(self.raw_lines())
            ),
            delimiter=self.delimiter,
            quoting=csv.QUOTE_MINIMAL if self.quoted else csv.QUOTE_NONE,
            skipinitialspace=self.padded,
            strict=True,
        )
        number = 1
        try:
            for cells in reader:
                yield Line(number, [cell.replace(_HIDDEN_CR, "\r") for cell in cells])
                number = reader.line_num + 1
        except csv.Error as error:
            raise _QuoteError(
                f"{self.name}, line {number}: a quoted cell is not closed where it should be "
                f"({error}). If quotes are part of the text, pass --no-quotes."
            ) from error

    def sample(self) -> list[Line]:
        """The first rows, as far as they can be read."""
        found: list[Line] = []
        try:
            for line in itertools.islice((x for x in self.lines() if x.extent), SAMPLE_ROWS):
                found.append(line)
        except _QuoteError:
            pass
        return found


class _QuoteError(DataError):
    pass


def _is_filler(at: int, line: str, fenced: bool) -> bool:
    """Excel's `sep=;`, or the Markdown fence around a table that was copied from a chat."""
    return bool((at == 0 and _DECLARED.match(line)) or (fenced and _FENCE.match(line)))


def _fit(table: Delimited) -> tuple[bool, bool, int]:
    """Whether the separator gives a header that names the text, any header, and how many rows."""
    lines = table.sample()
    if table.delimiter == "\t":
        lines = max(lines, replace(table, quoted=False).sample(), key=len)
    wide = [line for line in lines if len(line.cells) > 1]
    if not wide:
        return False, False, 0
    width, count = Counter(len(line.cells) for line in wide).most_common(1)[0]
    headers = [line for line in wide[:10] if line.may_be_header and len(line.cells) >= width - 1]
    return any(line.has_known_name for line in headers), bool(headers), count


def _find_delimiter(table: Delimited) -> str:
    """`table` has the one that its suffix suggests, which wins a tie."""
    if declared := _DECLARED.match(next(table.raw_lines(), "")):
        return declared[1]
    others = [other for other in _DELIMITERS if other != table.delimiter]
    fits = {one: _fit(replace(table, delimiter=one)) for one in (table.delimiter, *others)}
    best = max(fits, key=fits.__getitem__)
    top = itertools.takewhile(lambda x: len(x.cells) == 1, replace(table, delimiter=best).sample())
    if not any(line.has_known_name for line in itertools.islice(top, 10)):
        return best
    # One column: its separator is one that no text has outside quotes.
    single = (one for one in fits if _shape(replace(table, delimiter=one)) == (0, set()))
    return next(single, table.delimiter)


def _shape(table: Delimited) -> tuple[int, set[int]] | None:
    """The number of rows, and their widths from the first that has several cells on."""
    count, widths = 0, set[int]()
    try:
        for line in table.lines():
            if line.extent and (widths or len(line.cells) > 1):
                count += 1
                widths.add(len(line.cells))
    except _QuoteError:
        return None
    return count, widths


def _tabs_are_quoted(table: Delimited) -> bool:
    """Spreadsheets quote a TSV file's cells as in CSV. Corpora do not, and have quotes in them."""
    if not any('"' in piece for piece in table.text()):
        return True
    plain = replace(table, quoted=False)
    with_quotes, without = _shape(table), _shape(plain)
    if without is None or len(without[1]) > 1:
        return True
    if with_quotes is None or len(with_quotes[1]) > 1:
        return False
    pairs = zip(table.lines(), plain.lines(), strict=False)
    if with_quotes != without:
        number = next(one.number for one, other in pairs if one != other)
        raise DataError(
            f"{table.name}, line {number}: a quote may open a cell that runs over several lines, "
            "or be part of the text. Pass --quotes or --no-quotes."
        )
    # A program that quotes cells needlessly quotes its header too.
    if next(line for line in plain.lines() if line.extent).filled[0].startswith('"'):
        return True
    return not any(
        cell != raw and not re.search(r'[",;\r]|^\s|\s$|^$', cell)
        for one, other in pairs
        for cell, raw in zip(one.cells, other.cells, strict=False)
    )


def open_delimited(table: Delimited, delimiter: str | None, quoted: bool | None) -> Delimited:
    """Settle whatever was not given. `table` has the separator that the file's suffix suggests."""
    table = replace(table, quoted=quoted is not False)
    table = replace(table, delimiter=delimiter or _find_delimiter(table))
    if quoted is None and table.delimiter == "\t":
        table = replace(table, quoted=_tabs_are_quoted(table))
    wide = next((line for line in table.sample() if len(line.filled) > 1), None)
    padded = wide is not None and all(cell.startswith(" ") for cell in wide.cells[1:])
    return replace(table, padded=padded and wide is not None and wide.may_be_header)
