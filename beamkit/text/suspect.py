"""Signs that an output has gone wrong."""

import re
import unicodedata

_LONGEST_UNIT = 200
_LOOP = re.compile(rf"(.{{2,{_LONGEST_UNIT}}}?)\1{{2,}}", re.DOTALL)
_LEAST_LOOP = 20  # characters
# Added to both lengths, since short texts differ by large factors: "OK", "Einverstanden".
_SLACK = 12
_WIDEST_RATIO = 2.0


def loops(text: str) -> bool:
    """Whether some words come three times or more in a row."""
    return any(
        len(match[0]) >= _LEAST_LOOP and any(char.isalpha() for char in match[1])
        for match in _LOOP.finditer(f"{text} ")
    )


def weighted_length(text: str) -> float:
    """An ideograph says about as much as two and a half letters."""
    if text.isascii():
        return len(text)
    return sum(2.5 if unicodedata.east_asian_width(c) == "W" else 1 for c in text)


def has_odd_length(source: str, translation: str) -> bool:
    ours, theirs = (_SLACK + weighted_length(text) for text in (source, translation))
    return not 1 / _WIDEST_RATIO <= theirs / ours <= _WIDEST_RATIO


def suspicions(source: str, output: str) -> list[str]:
    if not output.strip():
        return ["empty"]
    return ["looping"] if loops(output) and not loops(source) else []
