"""Text in capitals, which models read badly, and the capital that opens a sentence."""

import re
import string
from collections.abc import Sequence

from beamkit.text.spans import Span, blanked, edited

_LEAST_LETTERS = 4  # fewer are mostly an acronym
_LEAST_SHARE = 0.75  # of the letters; the rest may be a unit or a name, as in 5 kg or McKAY
_SMALL = string.ascii_lowercase.encode()
_DOTTED_I = ("tr", "az")
_WORD = re.compile(r"[^\W\d_]+")


def is_shouted(bare: str) -> bool:
    # Counting the ASCII small letters is far quicker, and usually settles it.
    encoded = bare.encode(errors="surrogatepass")
    if len(encoded) - len(encoded.translate(None, _SMALL)) > (1 - _LEAST_SHARE) * len(bare):
        return False
    upper, lower = sum(map(str.isupper, bare)), sum(map(str.islower, bare))
    return upper >= _LEAST_LETTERS and upper >= _LEAST_SHARE * (upper + lower)


def in_sentence_case(text: str, spans: Sequence[Span], language: str) -> str:
    """It has the text's length. A word with a digit, such as `B12`, stays."""
    chars = list(text)
    table = str.maketrans("Iİ", "ıi") if language in _DOTTED_I else {0x130: "i"}
    for count, word in enumerate(re.finditer(r"[^\W_]+", blanked(text, spans))):
        is_pronoun = language == "en" and word[0] == "I"
        if word[0].isalpha() and word[0].isupper() and not is_pronoun:
            start = word.start() + (count == 0)
            chars[start : word.end()] = text[start : word.end()].translate(table).lower()
    return "".join(chars)


def in_capitals(text: str, spans: Sequence[Span], language: str, source: str) -> str:
    """Spans stay, and so do words that `source` has with small letters."""
    table = {ord("i"): "İ"} if language in _DOTTED_I else {}
    small = {word for word in _WORD.findall(source) if not word.isupper()}
    words = (word for word in _WORD.finditer(blanked(text, spans)) if word[0] not in small)
    return edited(text, [], [(*w.span(), w[0].translate(table).upper(), False) for w in words])[0]


def capitalised(term: str) -> str:
    """A name such as `iPhone` stays."""
    first = term.partition(" ")[0]
    return term[0].upper() + term[1:] if first.islower() else term
