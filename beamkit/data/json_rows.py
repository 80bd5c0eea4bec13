"""JSON as a stream of rows: an array, one value a line, or one value after another."""

import itertools
import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

from beamkit.data.lines import MAX_ROW_CHARACTERS, too_large
from beamkit.data.source import Row, too_deep
from beamkit.errors import DataError

# Files that were joined end to end have byte-order marks between their rows.
_SPACE = re.compile(r"[\s\ufeff]*")
_WRAPPERS = ("data", "rows", "records", "items", "results", "examples", "entries")


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(found := dict(pairs)) < len(pairs):
        name = Counter(name for name, _ in pairs).most_common(1)[0][0]
        raise ValueError(f"the key {name!r} comes twice in one object")
    return found


class _Scanner:
    """Holds one value's text at a time, so an array may be of any length."""

    def __init__(self, name: str, pieces: Iterable[str]):
        self._name, self._pieces = name, iter(pieces)
        self._decoder = json.JSONDecoder(object_pairs_hook=_object)
        self._text, self._at, self._line = "", 0, 1

    def where(self, at: int | None = None) -> str:
        line = self._line + self._text.count("\n", 0, self._at if at is None else at)
        return f"{self._name}, line {line}"

    def _read_more(self) -> bool:
        """Doubles what is held, so that a long value is not parsed over and over."""
        self._line += self._text.count("\n", 0, self._at)
        self._text, self._at = self._text[self._at :], 0
        held = len(self._text)
        for piece in self._pieces:
            self._text += piece
            if len(self._text) > min(2 * held, MAX_ROW_CHARACTERS):
                break
        return len(self._text) > held

    def peek(self) -> str:
        """The next character that is not a space; empty at the end."""
        while True:
            self._at = _SPACE.match(self._text, self._at).end()  # type: ignore[union-attr]
            if self._at < len(self._text) or not self._read_more():
                return self._text[self._at : self._at + 1]

    def take(self, char: str) -> bool:
        found = self.peek() == char
        self._at += found
        return found

    def row(self) -> Row:
        self.peek()
        while True:
            try:
                value, end = self._decoder.raw_decode(self._text, self._at)
                break
            except json.JSONDecodeError as error:
                where = self.where(error.pos)
                at_end = error.msg.startswith("Unterminated") or error.pos > len(self._text) - 16
                if at_end and len(self._text) - self._at > MAX_ROW_CHARACTERS:
                    raise too_large(f"{self.where()}: the value") from None
                if not (at_end and self._read_more()):
                    reason = error.msg.removesuffix(" at").removesuffix(" starting")
                    raise DataError(f"{where}: not valid JSON ({reason}).") from error
            except RecursionError:
                raise too_deep(self.where()) from None
            except ValueError as error:
                raise DataError(f"{self.where()}: {error}.") from error
        if not isinstance(value, str | dict):
            raise DataError(
                f"{self.where()}: a row must be a JSON object or string, not {value!r:.40}."
            )
        self._at = end
        return {"text": value} if isinstance(value, str) else value


def _values(scanner: _Scanner) -> Iterator[Row]:
    if not scanner.take("["):
        while scanner.peek():
            yield scanner.row()
            scanner.take(",")
        return
    while not scanner.take("]"):
        yield scanner.row()
        if not scanner.take(",") and scanner.peek() != "]":
            raise DataError(f"{scanner.where()}: not valid JSON (expected ',' or ']').")
    if scanner.peek():
        raise DataError(
            f"{scanner.where()}: more follows the array. A row must be a JSON object or string."
        )


def json_rows(name: str, pieces: Iterable[str], unwrap: bool = False) -> Iterator[Row]:
    """With `unwrap`, a lone object such as {"data": [...]} stands for the rows in its list."""
    scanner = _Scanner(name, pieces)
    lone = unwrap and scanner.peek() == "{"
    rows = _values(scanner)
    head = list(itertools.islice(rows, 2 if lone else 0))
    if len(head) == 1:
        lists = [
            value
            for key, value in head[0].items()
            if isinstance(value, list)
            and (key.casefold() in _WRAPPERS or (len(head[0]) == 1 and key != "messages"))
        ]
        if len(lists) == 1:
            return json_rows(name, [json.dumps(lists[0])])
    return itertools.chain(head, rows)
