"""The scripts that put no spaces between words."""

from collections import Counter
from typing import NamedTuple

import regex


class Script(NamedTuple):
    letters: str  # as in a character class of the `regex` module
    codes: tuple[str, ...]  # of ISO 15924
    language: str  # one that is written in it


UNSPACED_SCRIPTS = (
    Script(r"\p{Hiragana}\p{Katakana}ー", ("Jpan",), "ja"),
    Script(r"\p{Han}", ("Hans", "Hant", "Hani"), "zh"),
    Script(r"\p{Thai}", ("Thai",), "th"),
    Script(r"\p{Lao}", ("Laoo",), "lo"),
    Script(r"\p{Khmer}", ("Khmr",), "km"),
    Script(r"\p{Myanmar}", ("Mymr",), "my"),
    Script(r"\p{Tibetan}", ("Tibt",), "bo"),
)
# Korean has spaces, but joins its particles to a word, so a word may end anywhere there too.
HANGUL = Script(r"\p{Hangul}", ("Kore",), "ko")

UNSPACED = "".join(script.letters for script in UNSPACED_SCRIPTS)
UNSPACED_LETTER = regex.compile(f"[{UNSPACED}]")
JOINED = UNSPACED + HANGUL.letters
JOINED_LETTER = regex.compile(f"[{JOINED}]")


def language_by_script(text: str) -> str | None:
    """None for the many languages whose words are simply what stands between spaces."""
    scripts = (*UNSPACED_SCRIPTS, HANGUL)
    counts = Counter(
        {one.language: len(regex.findall(f"[{one.letters}]", text)) for one in scripts}
    )
    if counts.total() <= 0.3 * sum(map(str.isalpha, text)):
        return None
    # Japanese may have more kanji than kana, but Chinese has no kana at all.
    return "ja" if counts["ja"] > 0.1 * counts.total() else counts.most_common(1)[0][0]
