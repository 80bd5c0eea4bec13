"""Reading the numbers in a text: in digits or words, with their units, and times of day."""

import functools
import itertools
import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Generic, TypeVar

from beamkit.text.number_words import folded, number_words
from beamkit.text.scripts import JOINED_LETTER

T = TypeVar("T")

DIGITS = r"\d{1,3}(?:[ \u00a0\u202f\u2009'’]\d{3}(?!\d))+(?:[.,]\d+)?|\d+(?:[.,٫٬]\d+)*"
_HALF = r"(?P<half>[ap])\.?\s?m\b"
_TIME = (
    rf"(?<![\d:])(?P<hour>[01]?\d|2[0-4])(?:(?:[:.](?P<minute>[0-5]\d))?\s?{_HALF}(?:\.(?=.))?"
    r"|(?::|\s?h\s?)(?P<exact>[0-5]\d)(?![\d:]))"
)
_FOLLOWING = re.compile(r"[\s/-]?([^\W\d_]+(?:[23](?![\d.,]*\d))?\.?|°\s?[CF]\b|[%$€£¥₹])")
_CURRENCY_BEFORE = re.compile(r"([$€£¥₹]|\b(?:USD|EUR|GBP|JPY|INR))\s?$")
_AFTER_CURRENCY = {"k": 10**3, "m": 10**6, "b": 10**9}
_SIGN_BEFORE = re.compile(r"(?<![^\s(:])[-−]$")
_BETWEEN_WORDS = re.compile(r"[\s-]*")
_AND = ("and", "und", "en", "og", "och", "e", "et", "y", "și")
_MOST_WORDS = 5  # of one entry in a table: soixante-et-onze, miles per hour
_LONGEST = 60  # characters of a number that has a value; a longer one is a code


@dataclass
class Quantity:
    """`written` is its digits as they stand. `others` are values that it might also mean.

    One that is not `certain` may be no number at all, like the `drei` of `dreist`.
    """

    start: int
    end: int
    value: Decimal
    written: str = ""
    others: set[Decimal] = field(default_factory=set)
    scale: int = 1
    units: Sequence[str] = ()
    unit_end: int = 0
    range_units: Sequence[str] = ()  # of the number just after it
    negative: bool = False
    certain: bool = True
    is_time: bool = False  # its value is in minutes
    has_half: bool = False  # of the day


def digit_values(written: str, decimal_mark: str) -> list[Decimal]:
    """One value, or those of the parts of a date or version. `2.5` can be read in any language."""
    if len(written) > _LONGEST:
        return [Decimal(int(part[-_LONGEST:])) for part in re.findall(r"\d+", written)]
    if written.isdecimal():
        return [Decimal(written)]
    plain = written.translate({0x66B: decimal_mark, 0x66C: " "})
    for mark in (decimal_mark, *".,"):
        whole, _, fraction = plain.partition(mark)
        grouped = re.fullmatch(r"(?!0)\d{1,3}(?:\D\d{2})*(?:\D\d{3})+", whole)
        if (whole.isdecimal() or grouped) and (fraction.isdecimal() or mark not in plain):
            return [Decimal(re.sub(r"\D", "", whole) + "." + fraction)]
    return [Decimal(part) for part in re.findall(r"\d+", written)]


@functools.lru_cache(2**16)
def _forms(word: str) -> tuple[str, list[tuple[str, int]]]:
    """The word folded, and the same for each of its starts that may be an entry, with its end."""
    # A word of a script without spaces may end anywhere.
    ends = range(1 if JOINED_LETTER.match(word) else len(word), min(len(word), 30) + 1)
    return folded(word), [(folded(word[:end]), end) for end in ends]


class _Table(Generic[T]):
    """Entries by their folded words."""

    def __init__(self, entries: Mapping[str, T]):
        self.entries = entries
        self.beginnings = {one[:end] for one in entries for end in range(len(one) + 1)}

    def following(self, text: str, at: int) -> tuple[T | None, int]:
        """The longest entry that the words at `at` make, and its end."""
        found: tuple[T | None, int] = None, at
        words = ""
        for _ in range(_MOST_WORDS):
            if not (match := _FOLLOWING.match(text, at)):
                break
            whole, starts = _forms(match[1].rstrip("."))
            for start, end in starts:
                if (entry := self.entries.get(words + start)) is not None:
                    found = entry, match.start(1) + end
            words, at = words + whole, match.end()
            if words not in self.beginnings:
                break
        return found


class QuantityReader:
    def __init__(self, language: str):
        self.words = words = number_words(language)
        self._parts = words.cardinals | words.scales
        self._numbers, self._ordinals = _Table(self._parts), _Table(words.ordinals)
        self._scales, self._units = _Table(words.scales), _Table(words.units)
        self._money_scales = _Table(words.scales | _AFTER_CURRENCY)
        self._split = functools.lru_cache(2**16)(self._split_word)
        joined = sorted(filter(JOINED_LETTER.match, self._parts), key=len, reverse=True)
        word = "|".join(map(re.escape, joined)) or r"[^\W\d_²³½¼¾]+"
        self._token = re.compile(
            rf"(?=[\d²³½¼¾])(?:(?i:{_TIME})|(?P<digits>{DIGITS}|[²³½¼¾]))|(?P<word>{word})"
        )

    def _split_word(self, word: str) -> tuple[tuple[str, ...], bool] | None:
        """The number words with which it begins, and whether they are all of it."""
        rest, parts = word.casefold(), list[str]()
        while rest and len(rest) <= 2 * _LONGEST:
            skipped = len("und") if parts and rest.startswith("und") else 0
            ends = range(len(rest), skipped, -1)
            if (end := next((n for n in ends if rest[skipped:n] in self._parts), None)) is None:
                break
            parts.append(rest[skipped:end])
            rest = rest[end:]
        if parts or rest in self._numbers.beginnings or rest in self.words.ordinals:
            return tuple(parts), not rest
        return None

    def _in_words(self, text: str, match: re.Match[str]) -> Quantity | None:
        """`two hundred and six` is one number, and `two six` is two."""
        total, group, at, end, certain, count = 0, 0, match.start(), match.start(), True, 0
        while certain and (token := self._token.match(text, at)) and token["word"]:
            parts, is_whole = self._split(token["word"]) or ((), False)
            values, stop = [self._parts[part] for part in parts], token.end()
            value, longer = self._numbers.following(text, at)
            if value is not None and longer > stop:
                values, stop, is_whole = [value], longer, True
            if not values and count and not (total + group) % 100 and token["word"] in _AND:
                at = _BETWEEN_WORDS.match(text, stop).end()  # type: ignore[union-attr]
                continue
            if not values or (count and not is_whole):
                break
            for value in values:
                if value >= 1000 and value > total:
                    total, group = ((total + group) or 1) * value, 0
                elif value >= 1000 and group:
                    total, group = total + group * value, 0
                elif value == 100 and 0 < group < 100:
                    group *= 100
                elif not count or not (total + group) % 10 ** len(str(value)):
                    group += value
                else:
                    is_part = end == match.start()
                    end, found = stop if is_part else end, Decimal(total + group)
                    return Quantity(match.start(), end, found, certain=not is_part)
                count += 1
            end, certain = stop, is_whole
            at = _BETWEEN_WORDS.match(text, stop).end()  # type: ignore[union-attr]
        if not count:
            return None
        # A scale by itself is seldom a count: a million thanks, Mio.
        is_bare = count == 1 and folded(text[match.start() : end]) in self.words.scales
        return Quantity(match.start(), end, Decimal(total + group), certain=certain and not is_bare)

    def _in_digits(self, text: str, match: re.Match[str]) -> Iterator[Quantity]:
        (start, end), written = match.span(), match["digits"]
        if not written[0].isdecimal():
            yield Quantity(start, end, Decimal(unicodedata.numeric(written)), certain=False)
            return
        *firsts, value = digit_values(written, self.words.decimal_mark)
        yield from (Quantity(start, end, one, written) for one in firsts)
        found, before = Quantity(start, end, value, written), text[max(start - 5, 0) : start]
        currency = _CURRENCY_BEFORE.search(before)
        scale, stop = (self._money_scales if currency else self._scales).following(text, end)
        if scale and not firsts:
            found.value, found.scale, found.end = value * scale, scale, stop
        if currency:
            found.units = self.words.units[folded(currency[1])]
        found.negative = bool(_SIGN_BEFORE.search(before))
        if len(parts := written.split()) > 1:  # they may be two numbers
            found.others = {
                one for part in parts for one in digit_values(part, self.words.decimal_mark)
            }
        yield found

    def _time(self, match: re.Match[str]) -> Quantity:
        hour, minute = int(match["hour"]), int(match["minute"] or match["exact"] or 0)
        if match["half"] and hour <= 12:
            hour = hour % 12 + 12 * (match["half"].lower() == "p")
        found = Quantity(*match.span(), Decimal(hour % 24 * 60 + minute), match[0], is_time=True)
        found.has_half = bool(match["half"])
        return found

    def read(self, text: str) -> list[Quantity]:
        found: list[Quantity] = []
        done = 0
        for match in self._token.finditer(text):
            if ((word := match["word"]) and not self._split(word)) or match.start() < done:
                continue
            count = len(found)
            if match["hour"]:
                found.append(self._time(match))
            elif match["digits"]:
                found += self._in_digits(text, match)
            else:
                found += filter(None, [self._in_words(text, match)])
                place, end = self._ordinals.following(text, match.start())
                if place is not None and (len(found) == count or end > found[-1].end):
                    found[count:] = [Quantity(match.start(), end, Decimal(place), certain=False)]
            if len(found) > count:
                last = found[-1]
                if not (last.units or last.is_time):
                    units, last.unit_end = self._units.following(text, last.end)
                    last.units = units or ()
                done = last.end
        for one, after in itertools.pairwise(found):
            if after.start - one.end > len(" and $"):
                continue
            if one.scale == 1:  # 2 to 3 million, 2 to 3 inches
                one.others.add(one.value * after.scale)
                one.range_units = after.units
            elif after.start == one.end:  # 3万5000
                one.others.add(one.value + after.value)
        return found


quantity_reader = functools.cache(QuantityReader)
