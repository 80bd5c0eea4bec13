"""Signs that an output has gone wrong."""

import re
import unicodedata

_LONGEST_UNIT = 200
_LOOP = re.compile(rf"(.{{2,{_LONGEST_UNIT}}}?)\1{{2,}}", re.DOTALL)
_LEAST_LOOP = 20  # characters
# Added to both lengths, since short texts differ by large factors: "OK", "Einverstanden".
_SLACK = 12
_WIDEST_RATIO = 2.0
# Two thirds of a loop come again one unit later, and that many characters hold one of these pieces.
_PIECE_STEP = 5
_PIECE = -(-2 * _LEAST_LOOP // 3) - _PIECE_STEP + 1
_MAY_BE_WIDE = re.compile(r"[^\0-\u10ff]")


def _may_loop(text: str) -> bool:
    """Whether a piece comes again, with all that lies between. This is far quicker to tell."""
    for at in range(0, len(text) - _PIECE, _PIECE_STEP):
        piece, again, reach = text[at : at + _PIECE], at, at + _PIECE + _LONGEST_UNIT
        while (again := text.find(piece, again + 1, reach)) >= 0:
            if text.startswith(unit := text[at:again], again) or text.endswith(unit, 0, at):
                return True
    return False


def loops(text: str) -> bool:
    """Whether some words come three times or more in a row."""
    return _may_loop(f"{text} ") and any(
        len(match[0]) >= _LEAST_LOOP and any(char.isalpha() for char in match[1])
        for match in _LOOP.finditer(f"{text} ")
    )


def weighted_length(text: str) -> float:
    """An ideograph says about as much as two and a half letters."""
    if text.isascii():
        return len(text)
    widths = list(map(unicodedata.east_asian_width, _MAY_BE_WIDE.findall(text)))
    return len(text) + 1.5 * widths.count("W")


def has_odd_length(source: str, translation: str) -> bool:
    ours, theirs = (_SLACK + weighted_length(text) for text in (source, translation))
    return not 1 / _WIDEST_RATIO <= theirs / ours <= _WIDEST_RATIO


def suspicions(source: str, output: str) -> list[str]:
    if not output.strip():
        return ["empty"]
    return ["looping"] if loops(output) and not loops(source) else []
