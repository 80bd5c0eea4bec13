"""Progress toward required phrases, measured in tokens still needed."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from beamkit.constraints.vocabulary import Vocabulary

Tokens = tuple[int, ...]


class PhraseState(NamedTuple):
    unmet: frozenset[int]
    tail: Tokens  # the latest tokens, as far back as they begin an unmet phrase


class Progress(NamedTuple):
    """How many tokens a beam will still need after each next token."""

    after: dict[int, int]  # for the tokens that begin or continue a phrase
    otherwise: int


class RequiredPhrases:
    """A phrase is met by its tokens in a row, at the start of the text or after a space."""

    def __init__(self, phrases: Sequence[str], vocabulary: Vocabulary):
        self._spellings: list[set[Tokens]] = []
        for phrase in dict.fromkeys(phrases):
            spaced = not (vocabulary.drops_first_space or phrase[0].isspace())
            texts = [phrase, " " + phrase] if spaced else [phrase]
            self._spellings.append(set(map(tuple, vocabulary.encode(texts, "required phrase"))))
        self._lengths = [min(map(len, spellings)) for spellings in self._spellings]
        self.progress = lru_cache(4096)(self._progress)

    def start(self) -> PhraseState:
        return PhraseState(frozenset(range(len(self._spellings))), ())

    def _begun(self, state: PhraseState) -> list[tuple[int, Tokens, int]]:
        """(phrase, spelling, tokens matched) for every partial match, the empty ones included."""
        return [
            (phrase, spelling, matched)
            for phrase in state.unmet
            for spelling in self._spellings[phrase]
            for matched in range(min(len(spelling), len(state.tail) + 1))
            if spelling[:matched] == state.tail[len(state.tail) - matched :]
        ]

    def advance(self, state: PhraseState, token: int) -> PhraseState:
        going = [(p, s, n + 1) for p, s, n in self._begun(state) if s[n] == token]
        unmet = state.unmet - {phrase for phrase, spelling, n in going if n == len(spelling)}
        tails = [spelling[:n] for phrase, spelling, n in going if phrase in unmet]
        return PhraseState(unmet, max(tails, key=len, default=()))

    def needed(self, state: PhraseState) -> int:
        """Tokens that are sure to suffice: finish the nearest phrase, then write the others."""
        saved = (self._lengths[p] - (len(spelling) - n) for p, spelling, n in self._begun(state))
        return sum(self._lengths[phrase] for phrase in state.unmet) - max(saved, default=0)

    def _progress(self, state: PhraseState) -> Progress:
        tokens = sorted({spelling[matched] for _, spelling, matched in self._begun(state)})
        after = {token: self.needed(self.advance(state, token)) for token in tokens}
        return Progress(after, self.needed(PhraseState(state.unmet, ())))
