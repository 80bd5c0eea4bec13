"""Cutting a text into sentences in a way that can be undone."""

import re
from typing import NamedTuple

import sentencex

_LINE = re.compile(r"[^\n\r\v\f\x85\u2028\u2029]+")


class Sentences(NamedTuple):
    """The text is gaps[0] + parts[0] + gaps[1] + ... + parts[-1] + gaps[-1]."""

    parts: list[str]
    gaps: list[str]

    def join(self, parts: list[str], least_gap: str = "") -> str:
        """Put other texts in the parts' places. `least_gap` goes where two had none between."""
        inner = [gap or least_gap for gap in self.gaps[1:-1]]
        after = [*inner, self.gaps[-1]] if parts else []
        return self.gaps[0] + "".join(part + gap for part, gap in zip(parts, after, strict=True))


def has_words(text: str) -> bool:
    return any(char.isalnum() for char in text)


def sentence_ends(text: str, language: str) -> list[int]:
    """Where sentences may end: as the language's rules say, and at every line break."""
    ends = []
    for line in _LINE.finditer(text):
        found = sentencex.get_sentence_boundaries(language, line[0])
        ends += [line.start() + sentence["end_index"] for sentence in found[:-1]]
        ends += [line.start(), line.end()]
    return sorted({*ends, len(text)})


def split_sentences(text: str, language: str) -> Sentences:
    """Whitespace around sentences, and stretches with no letter or digit, stay in the gaps."""
    parts, gaps, start = [], [""], 0
    for end in sentence_ends(text, language):
        piece, start = text[start:end], end
        if not has_words(piece):
            gaps[-1] += piece
            continue
        gaps[-1] += piece[: len(piece) - len(piece.lstrip())]
        parts.append(piece.strip())
        gaps.append(piece[len(piece.rstrip()) :])
    return Sentences(parts, gaps)
