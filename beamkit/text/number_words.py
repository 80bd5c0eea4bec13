"""How a language writes numbers, units and times of day, from Unicode's CLDR."""

import contextlib
import functools
import re
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from beamkit import cache

if TYPE_CHECKING:
    from babel import Locale

# CLDR's names, each with its size in the first unit of its kind. A ton has several.
UNITS: dict[str, tuple[float, ...]] = {
    "length-meter": (1,),
    "length-millimeter": (0.001,),
    "length-centimeter": (0.01,),
    "length-kilometer": (1000,),
    "length-inch": (0.0254,),
    "length-foot": (0.3048,),
    "length-yard": (0.9144,),
    "length-mile": (1609.344,),
    "mass-kilogram": (1,),
    "mass-microgram": (1e-9,),
    "mass-milligram": (1e-6,),
    "mass-gram": (0.001,),
    "mass-ounce": (0.02835,),
    "mass-pound": (0.4536,),
    "mass-tonne": (1000,),
    "volume-liter": (1,),
    "volume-milliliter": (0.001,),
    "volume-pint": (0.473, 0.568),
    "volume-gallon": (3.785, 4.546),
    "area-square-meter": (1,),
    "area-square-foot": (0.0929,),
    "area-acre": (4047,),
    "area-hectare": (10_000,),
    "area-square-kilometer": (1e6,),
    "area-square-mile": (2.59e6,),
    "speed-kilometer-per-hour": (1,),
    "speed-mile-per-hour": (1.609344,),
    "temperature-celsius": (1,),
    "temperature-fahrenheit": (5 / 9,),
    "duration-second": (1,),
    "duration-millisecond": (0.001,),
    "duration-minute": (60,),
    "duration-hour": (3600,),
    "duration-day": (86_400,),
    "duration-week": (604_800,),
    "duration-month": (2_629_800,),
    "duration-year": (31_557_600,),
    "digital-kilobyte": (1,),
    "digital-megabyte": (1e3,),
    "digital-gigabyte": (1e6,),
    "digital-terabyte": (1e9,),
    "concentr-percent": (1,),
}
_CURRENCIES = {"$": "USD", "€": "EUR", "£": "GBP", "¥": "JPY", "₹": "INR"}
# What any language may use, and CLDR lacks or gives for few.
_COMMON_UNITS = {
    "currency-USD": "$ usd dollar dollars us$",
    "currency-EUR": "€ eur euro euros",
    "currency-GBP": "£ gbp pound pounds pfund livre livres libra libras",
    "currency-JPY": "¥ jpy yen",
    "currency-INR": "₹ inr",
    "length-meter": "metre metres metern",
    "length-kilometer": "kilometre kilometres kilometern",
    "length-centimeter": "centimetre centimetres zentimetern",
    "length-millimeter": "millimetre millimetres millimetern",
    "volume-liter": "litre litres litern",
    "mass-pound": "lbs",
    "mass-kilogram": "kilo kilos",
    "mass-microgram": "mcg µg",
    "mass-tonne": "ton tons tonne tonnes",
    "speed-mile-per-hour": "mph",
    "speed-kilometer-per-hour": "kph kmh stundenkilometer stundenkilometern",
    "concentr-percent": "%",
}
_COMMON_SCALES = {"bn": 10**9, "mn": 10**6, "mln": 10**6, "tn": 10**12}
# Forms that stand only inside longer numbers.
_INNER = {"fr": {"quatrevingt": 80}, "es": {"ciento": 100}, "pt": {"cento": 100}, "nl": {"één": 1}}
_COUNTS = (1, 2, 3, 5, 21)  # which between them take most languages' plural forms
_JOINTS = re.compile(r"[\s.\u00ad’'/-]")


class NumberWords(NamedTuple):
    """The words are in the form that `folded` gives."""

    decimal_mark: str
    cardinals: dict[str, int]  # up to 100, and the hundreds
    ordinals: dict[str, int]  # and months: they may stand for a number, but need not be kept
    scales: dict[str, int]
    units: dict[str, list[str]]
    day_halves: dict[str, list[int]]  # the hours that a word such as `evening` adds

    @property
    def is_known(self) -> bool:
        return bool(self.cardinals)


def folded(words: str) -> str:
    return _JOINTS.sub("", words.casefold().replace("²", "2"))


@functools.cache
def locale_of(language: str) -> "Locale":
    from babel import Locale, UnknownLocaleError

    for name in (language, language.partition("-")[0]):
        with contextlib.suppress(UnknownLocaleError, ValueError):
            return Locale.parse(name, sep="-")
    return Locale("root")


def _spellings(locale: "Locale", ordinal: bool) -> Iterator[tuple[str, int]]:
    from unicode_rbnf import FormatPurpose, RbnfEngine
    from unicode_rbnf.engine import RbnfError

    names = (str(locale), f"{locale.language}_{locale.territory}", locale.language)
    supported = set(RbnfEngine.get_supported_languages()) - {"root"}
    if (name := next((name for name in names if name in supported), None)) is None:
        return
    engine = RbnfEngine.for_language("no" if name == "nb" else name)
    purpose = FormatPurpose.ORDINAL if ordinal else FormatPurpose.CARDINAL
    for number in (*range(100), *range(100, 1000, 100)):
        with contextlib.suppress(RbnfError, ValueError):
            for words in engine.format_number(number, purpose).text_by_ruleset.values():
                if not any(map(str.isdecimal, words)):
                    yield folded(words), number


def _after_number(text: str) -> str:
    return folded(re.sub(r"^.*\d", "", text))


def _scales(locale: "Locale", cardinals: dict[str, int]) -> dict[str, int]:
    from babel.numbers import format_compact_decimal

    scales = dict(_COMMON_SCALES)
    for power in (3, 4, 6, 8, 9, 12):
        for count, width in (
            (count, width) for count in _COUNTS[:4] for width in ("short", "long")
        ):
            text = format_compact_decimal(count * 10**power, format_type=width, locale=locale)  # type: ignore[arg-type]
            word = _after_number(text)
            # One letter may be a unit as well: 5 m, 5 K.
            if re.sub(r"\D", "", text) == str(count) and (len(word) > 1 or not word.isascii()):
                scales[word] = 10**power
    for hundred in [word for word, value in cardinals.items() if value == 100]:
        ones = (word for word, value in cardinals.items() if value == 1)
        scales |= {hundred[len(one) :]: 100 for one in ones if hundred.startswith(one)}
    return scales


def _units(locale: "Locale") -> dict[str, list[str]]:
    from babel.numbers import get_currency_name
    from babel.units import format_unit

    found = [(word, unit) for unit, words in _COMMON_UNITS.items() for word in words.split()]
    for count in _COUNTS:
        for unit, width in ((unit, width) for unit in UNITS for width in ("long", "short")):
            found.append((format_unit(count, unit, width, locale=locale), unit))  # type: ignore[arg-type]
        for code in _CURRENCIES.values():
            found.append((get_currency_name(code, count, locale), f"currency-{code}"))
    units: dict[str, list[str]] = {}
    for text, unit in dict.fromkeys(found):
        starts_with_words = re.match(r"\D+\d", text)  # as Chinese speeds do
        word = _after_number(text)
        is_letter = len(word) == 1 and word.isascii() and word.isalpha() and word not in "mg"
        if word and not (starts_with_words or is_letter or word == "in"):
            units[word] = sorted({*units.get(word, ()), unit})
    return units


def _gather(language: str) -> NumberWords:
    from babel.dates import get_month_names, get_period_names
    from babel.numbers import get_decimal_symbol

    locale = locale_of(language)
    cardinals, ordinals = dict(_spellings(locale, False)), dict(_spellings(locale, True))
    cardinals |= _INNER.get(locale.language, {})
    for context in ("format", "stand-alone"):
        for width in ("wide", "abbreviated"):
            names = get_month_names(width, context, locale)
            ordinals |= {folded(name): month for month, name in names.items()}
    halves: dict[str, list[int]] = {}
    for period, name in get_period_names("wide", "format", locale).items():
        kinds = {"am": [0], "morning": [0], "midnight": [0], "night": [0, 12]}
        hours = kinds.get(period.rstrip("12"), [12])
        word = max(re.split(r"[\s’']", name.casefold()), key=len)
        halves[word] = sorted({*halves.get(word, ()), *hours})
    scales = _scales(locale, cardinals)
    mark = get_decimal_symbol(locale)
    return NumberWords(mark, cardinals, ordinals, scales, _units(locale), halves)


@functools.cache
def number_words(language: str) -> NumberWords:
    """`language` is a tag such as `de-CH`. Gathering takes a tenth of a second, so it is cached."""
    version = str(zlib.crc32(Path(__file__).read_bytes()))
    entry = cache.Entry("numbers", language, "", version)
    if stored := entry.read():
        return NumberWords(*stored.value)
    words = _gather(language)
    with contextlib.suppress(OSError):
        entry.write(lambda _: words)
    return words
