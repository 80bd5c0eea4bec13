"""Fitting a translation to a source that differs from its own only in numbers and placeholders."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from decimal import Decimal

from beamkit.text.number_words import locale_of
from beamkit.text.numbers import Numbers, rewritten
from beamkit.text.quantities import DIGITS, digit_values, quantity_reader
from beamkit.text.spans import Span, blanked, edited

_NUMBER = re.compile(DIGITS)
_NAME_IN_SPAN = {"slot": "value"}  # %s may stand where {name} did


class Variables:
    """A text's numbers and spans. Texts that differ only in those have the same `frame`."""

    def __init__(self, text: str, find: Callable[[str], Sequence[Span]]):
        self.text, spans = text, find(text)
        self.bare = blanked(text, spans, "\0")
        found = [(s.start, s.end, _NAME_IN_SPAN.get(s.kind, s.kind)) for s in spans]
        found += [(*number.span(), "number") for number in _NUMBER.finditer(self.bare)]
        # A block holds layout or code, which is no variable.
        self.places = sorted(place for place in found if place[2] != "block")

    @property
    def frame(self) -> str:
        marks = ((start, end, f"\0{kind}\0", False) for start, end, kind in self.places)
        return edited(self.text, [], marks)[0]

    def written(self) -> list[str]:
        return [self.text[start:end] for start, end, _ in self.places]

    def meanings(self, language: str) -> list[str | tuple[Decimal, ...]]:
        """A number's is its value, however the language writes that."""
        mark = quantity_reader(language).words.decimal_mark
        return [
            tuple(digit_values(written, mark)) if kind == "number" else written
            for written, (_, _, kind) in zip(self.written(), self.places, strict=True)
        ]


def _inflects(old: str, new: str, after: str, source: str, target: str) -> bool:
    """Whether the words `after` a number may have to change with it, as from 2 to 5 in Russian.

    If the source's plural form changes and its words do not, the number counts nothing.
    """
    if re.match("[A-Za-z]", after):  # 2nd, 1er
        return True
    mark = quantity_reader(source).words.decimal_mark
    values = [digit_values(one, mark)[-1] for one in (old, new)]
    ours, theirs = ({*map(locale_of(one).plural_form, values)} for one in (source, target))
    return len(theirs) > len(ours) and bool(re.match(r"\s+[^\W\d]", after))


def adapted(
    new: Variables, old: Variables, translation: Variables, source: str, target: str
) -> str | None:
    """`translation` is that of `old`. None where it is not certain what has to change."""
    meanings, changes = old.meanings(source), dict[object, tuple[str, str]]()
    for meaning, *change in zip(meanings, old.written(), new.written(), strict=True):
        if changes.setdefault(meaning, (change[0], change[1]))[1] != change[1]:
            return None  # 3 of 3 has become 2 of 3, and a translation may have turned them round
    edits, counts = [], Counter[object]()
    theirs = zip(translation.meanings(target), translation.places, strict=True)
    for meaning, (start, end, kind) in theirs:
        before, now = changes.get(meaning, ("", ""))
        if before == now:
            continue
        counts[meaning] += 1
        if kind == "number":
            after = translation.text[end:]
            is_same_suffix = after[:1].isalpha() and before + after[:2] in old.text  # 5GB
            if not is_same_suffix and _inflects(before, now, after, source, target):
                return None
            # What stayed as it was, against the language's custom, is a version or a section.
            stayed = translation.text[start:end] == before != rewritten(before, source, target)
            now = now if stayed else rewritten(now, source, target)
        edits.append((start, end, now, False))
    if counts != Counter(one for one in meanings if changes[one][0] != changes[one][1]):
        return None
    fitted = edited(translation.text, [], edits)[0]
    lost_before, lost_now = (
        len(Numbers(one.bare, source, target).changed(text))
        for one, text in ((old, translation.text), (new, fitted))
    )
    return fitted if lost_now <= lost_before else None
