"""The target language's plural forms, from the source's."""

import functools
import re
from collections.abc import Callable, Mapping, Sequence

from babel import Locale, UnknownLocaleError

from beamkit.errors import RowError
from beamkit.formats.documents.document import Later, Segment
from beamkit.messages import warn
from beamkit.text.languages import Language

CATEGORIES = ("zero", "one", "two", "few", "many", "other")
NUMBERS = range(200)
# Each form's name, and those of NUMBERS that take it.
Forms = Mapping[str, Sequence[int]]

_COUNT = re.compile(
    r"\{\{\s*count\b[^{}]*\}\}|%?\{(?:count|n|num|number)\}|%\((?:count|counter|n|num|number)\)[sd]"
    r"|%(?:\d\$|\(\w+\))?l{0,2}[diu]"
)
_ONE = re.compile(r"(?i)(?<!\S)(?:one|1)(?= )")


@functools.cache
def locale_of(language: Language) -> Locale:
    for code in (f"{language.code}_{language.tag.territory}", language.code):
        try:
            return Locale.parse(code)
        except (UnknownLocaleError, ValueError):
            continue
    warn(f"The plural forms of {language.name} are not known, so it is given those of English.")
    return Locale("en")


@functools.cache
def categories(language: Language, ordinal: bool = False) -> Forms:
    """CLDR's."""
    rule = locale_of(language).ordinal_form if ordinal else locale_of(language).plural_form
    names = [name for name in CATEGORIES if name in {*rule.tags, "other"}]
    return {name: [number for number in NUMBERS if rule(number) == name] for name in names}


def _count_in(text: str) -> str | None:
    """The placeholder for the number, if it is clear which that is."""
    found = _COUNT.findall(text) or re.findall(r"%s|\{\}|<\d+/>", text)
    return found[0] if len(found) == 1 else None


def _with_number(segment: Segment, count: str, number: int) -> None:
    """A model can inflect a noun for `5 files`, and not for `%d files`."""
    write, digits = segment.write, re.compile(rf"(?<![\d<$/%]){number}(?![\d>$])")

    def with_count(translation: str) -> str:
        text, found = digits.subn(lambda _: count, translation)
        if found != 1:
            raise RowError(f"The translation lost the number {number}.")
        return write(text)

    segment.text = segment.text.replace(count, str(number))
    segment.write, segment.fallback = with_count, "general_plural"


def add_forms(
    forms: Forms,
    given: Sequence[str],
    add: Callable[[str, str], Segment],
    inflect: bool = True,
) -> dict[str, Later]:
    """`given` names the source's forms, with `other` among them.

    `add(name, form)` adds a segment called `name` for the source's `form`.
    """
    general = add("other", "other")
    count = _count_in(general.text) if inflect else None
    has_many = sum(map(bool, forms.values())) > 2

    def numbered(name: str, numbers: Sequence[int]) -> Later:
        free = [n for n in numbers if str(n) not in general.text]
        if not (count and free):
            return general.written
        number = next((n for n in free if n > 1), free[0])
        _with_number(segment := add(f"{name}={number}", "other"), count, number)
        return lambda: segment.written() or general.written()

    def form(name: str, numbers: Sequence[int]) -> Later:
        if name == "other" or name not in given:
            return numbered(name, numbers) if has_many or name == "one" else general.written
        segment = add(name, name)
        if not count or len(numbers) < 2 or _count_in(segment.text):
            return segment.written
        # French's singular is also for 0, and Russian's for 21, which `One file` would not say.
        if 1 in numbers and len(parts := _ONE.split(segment.text)) == 2:
            segment.text, segment.write = count.join(parts), general.write
            _with_number(segment, count, 1)
        elif max(numbers) > 2:
            segment.text, segment.write = general.text, general.write
            _with_number(segment, count, max(numbers[:2]))
        return lambda: segment.written() or general.written()

    return {name: form(name, numbers) for name, numbers in forms.items()}
