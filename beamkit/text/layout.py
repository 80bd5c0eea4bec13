"""A row as plain sentences for a model, and the way back to the row's own layout."""

import bisect
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from beamkit.text.capitals import in_capitals, in_sentence_case, is_shouted
from beamkit.text.glossary import Glossary, Term
from beamkit.text.scripts import UNSPACED_LETTER
from beamkit.text.segments import Segments
from beamkit.text.spans import Span, blanked, edited
from beamkit.text.wrapping import soft_breaks, wrapped


@dataclass(frozen=True)
class Sentence:
    """`breaks` are those taken out: how far into the text each was, and its own characters."""

    text: str
    spans: Sequence[Span]
    terms: Sequence[Term]
    breaks: Sequence[tuple[float, str]] = ()
    shouted: str = ""  # the text as it was, if that was in capitals

    def in_sentence_case(self, language: str) -> "Sentence":
        bare = blanked(self.text, self.spans)
        if not is_shouted(blanked(bare, [Span(t.start, t.end, "value") for t in self.terms])):
            return self
        text = in_sentence_case(self.text, self.spans, language)
        return replace(self, text=text, shouted=self.text)

    def laid_out(self, text: str, find: Callable[[str], Sequence[Span]], language: str) -> str:
        if self.shouted:
            text = in_capitals(text, find(text), language, self.shouted)
        return wrapped(text, find(text), self.breaks) if self.breaks else text


class Layout:
    """With `fits`, the row is split into sentences; without, it is one."""

    def __init__(
        self, text: str, spans: Sequence[Span], language: str, fits: Callable[[str], bool] | None
    ):
        self._text, self._breaks = text, soft_breaks(text, spans) if fits else []
        flat = blanked(text, self._breaks)
        spans = [span for span in spans if flat[span.start] == text[span.start]]
        self._segments = Segments(flat, spans)
        if fits:
            self._segments.split(language, fits)
        else:
            self._segments.keep_whole()
        self.cut_sentence = self._segments.cut_sentence
        self.join = self._segments.sentences(text).join

    def _sentence(self, start: int, end: int, glossary: Glossary) -> Sentence:
        text, spans = self._text[start:end], self._segments.spans_in(start, end)
        first, last = (bisect.bisect_left(self._breaks, (at,)) for at in (start, end))
        edits, breaks = [], []
        for left, right, _ in self._breaks[first:last]:
            gap = "" if UNSPACED_LETTER.match(self._text, right) else " "
            edits.append((left - start, right - start, gap, False))
            breaks.append(((left - start) / (end - start), self._text[left:right]))
        if edits:
            text, spans = edited(text, spans, edits)
        return Sentence(text, spans, glossary.find(blanked(text, spans, "\0")), breaks)

    def sentences(self, glossary: Glossary) -> list[Sentence]:
        return [self._sentence(start, end, glossary) for start, end in self._segments.parts]
