"""What the references' script says about how to find their words."""

import itertools
from collections import Counter

import regex

from beamkit.metrics.metric import References

# For each script that a tokenizer for European languages mishandles, a language written in it.
_LANGUAGES = {
    "ja": regex.compile(r"[\p{Hiragana}\p{Katakana}]"),
    "zh": regex.compile(r"\p{Han}"),
    "ko": regex.compile(r"\p{Hangul}"),
    "th": regex.compile(r"[\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}]"),
}
_SAMPLE_ROWS = 1000


def language_by_script(references: References) -> str | None:
    """None for the many languages that need no tokenizer of their own."""
    text = "".join(itertools.chain.from_iterable(references[:_SAMPLE_ROWS]))
    counts = Counter({code: len(script.findall(text)) for code, script in _LANGUAGES.items()})
    if counts.total() <= 0.3 * sum(map(str.isalpha, text)):
        return None
    # Japanese may have more kanji than kana, but Chinese has no kana at all.
    return "ja" if counts["ja"] > 0.1 * counts.total() else counts.most_common(1)[0][0]


def is_plain_latin(references: References) -> bool:
    """Whether a to z spell the references, but for the odd accent in a name."""
    letters = foreign = 0
    for text in itertools.chain.from_iterable(references):
        own = [char for char in text if char.isalpha()]
        other = sum(not char.isascii() for char in own)
        if 2 * other > len(own):
            return False
        letters, foreign = letters + len(own), foreign + other
    return 100 * foreign <= letters
