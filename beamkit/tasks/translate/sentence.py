"""Translating one sentence so that its spans and its glossary terms are all in the result.

Each try costs more than the one before: a free search, then a search that requires the markers
and terms, then the words between them translated piece by piece, which cannot lose any.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from beamkit.errors import RowError
from beamkit.params import BeamParams
from beamkit.tasks.prompts import Prompter
from beamkit.tasks.solver import Search, Searching
from beamkit.tasks.translate.combine import best_combinations
from beamkit.text.glossary import Glossary, Term
from beamkit.text.markers import Masked
from beamkit.text.spans import Span, blanked
from beamkit.types import Hypothesis, Result

T = TypeVar("T")
Translated = tuple[list[Hypothesis], list[str]]  # best first, and flags


def together(steps: Sequence[Searching[T]]) -> Searching[list[T]]:
    """Run several pieces of work side by side, so that their searches share a round."""
    values: dict[int, T] = {}
    replies: dict[int, Sequence[Result] | None] = dict.fromkeys(range(len(steps)))
    while True:
        asked: dict[int, Sequence[Search]] = {}
        for at, reply in replies.items():
            try:
                asked[at] = next(steps[at]) if reply is None else steps[at].send(reply)
            except StopIteration as stop:
                values[at] = stop.value
        if not asked:
            return [values[at] for at in range(len(steps))]
        results = iter((yield [search for searches in asked.values() for search in searches]))
        replies = {at: [next(results) for _ in searches] for at, searches in asked.items()}


def _substituted(
    text: str, spans: Sequence[Span], terms: Sequence[Term], hidden: Callable[[str], bool]
) -> tuple[str, list[Span]]:
    """The text with its terms translated already. Those that are `hidden` become spans."""
    out, moved, at = "", [], 0
    items: list[Span | Term] = [*spans, *terms]
    for item in sorted(items, key=lambda item: item.start):
        out += text[at : item.start]
        piece = item.target if isinstance(item, Term) else text[item.start : item.end]
        if isinstance(item, Span) or hidden(piece):
            kind = item.kind if isinstance(item, Span) else "value"
            moved.append(Span(len(out), len(out) + len(piece), kind))
        out, at = out + piece, item.end
    return out + text[at:], moved


@dataclass(frozen=True)
class SentenceTranslator:
    prompter: Prompter
    params: BeamParams
    n_best: int
    beam_width: int
    glossary: Glossary
    style: str  # of markers
    can_write: Callable[[str], bool]

    def _search(self, text: str, params: BeamParams) -> Searching[Translated]:
        prompt, flags = self.prompter(text)
        found, more = yield from self.prompter.search(prompt, params)
        found, flags = [replace(one, text=one.text.strip()) for one in found], [*flags, *more]
        if self.prompter.unknown_id in prompt:
            flags = [*flags, "lost_characters"]
        return found, flags

    def _intact(self, masked: Masked, terms: Sequence[str], force: bool) -> Searching[Translated]:
        """The whole beam is searched for hypotheses that have everything."""
        params = replace(self.params, n_best=self.beam_width)
        if force:
            phrases = [*params.constraints.required_phrases, *masked.markers, *terms]
            required = replace(
                params.constraints, required_phrases=list(filter(self.can_write, phrases))
            )
            params = replace(params, constraints=required)
        found, flags = yield from self._search(masked.text, params)
        restored = [(one, masked.restore(one.text)) for one in found]
        return [
            replace(one, text=text)
            for one, text in restored
            if text is not None and all(term in text for term in terms)
        ], flags

    def _by_pieces(self, masked: Masked) -> Searching[Translated]:
        wordy = [at for at, piece in enumerate(masked.pieces) if any(map(str.isalpha, piece))]
        steps = [self._search(masked.pieces[at].strip(), self.params) for at in wordy]
        done = yield from together(steps)

        def join(texts: list[str]) -> str:
            pieces = list(masked.pieces)
            for at, text in zip(wordy, texts, strict=True):
                pieces[at] = pieces[at].replace(pieces[at].strip(), text, 1)
            return "".join(a + b for a, b in zip(pieces, [*masked.kept, ""], strict=True))

        if not wordy:  # the sentence is terms and spans alone
            return [Hypothesis(join([]), 0.0, 0.0, [], [], "stop")], []
        flags = ["pieced", *(flag for _, own in done for flag in own)]
        return best_combinations([found for found, _ in done], self.n_best, join), flags

    def __call__(self, text: str, spans: Sequence[Span]) -> Searching[Translated]:
        terms = self.glossary.find(blanked(text, spans, "\0"))
        if not spans and not terms:
            return (yield from self._search(text, self.params))
        wanted = list(dict.fromkeys(term.target for term in terms))
        all_hidden = Masked(*_substituted(text, spans, terms, lambda _: True), self.style)
        if not any(char.isalpha() for piece in all_hidden.pieces for char in piece):
            return (yield from self._by_pieces(all_hidden))

        found, flags = yield from self._intact(Masked(text, spans, self.style), wanted, False)
        # A strategy shares out the beam in its own way, which leaves no room for required phrases.
        force = self.params.strategy is None
        if len(found) < self.n_best and (force or terms):
            # A model tends to copy a term that stands in its source, and so puts it in its place.
            hinted = _substituted(text, spans, terms, lambda term: not self.can_write(term))
            try:
                more, _ = yield from self._intact(Masked(*hinted, self.style), wanted, force)
            except RowError:  # no hypothesis could hold them all
                more = []
            seen = {one.text for one in found}
            found += [one for one in more if one.text not in seen]
        if not found:
            return (yield from self._by_pieces(all_hidden))
        return sorted(found, key=lambda one: -one.score), flags
