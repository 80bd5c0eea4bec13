"""Banned words and stop strings. Both watch the text, so no tokenization slips past them."""

import re
from collections.abc import Sequence
from functools import lru_cache

from beamkit.constraints.bits import Bits, token_set
from beamkit.constraints.vocabulary import Vocabulary
from beamkit.text.scripts import UNSPACED_LETTER

_CACHED_STATES = 4096
_LONGEST_CHARACTER = 4


def is_word_character(char: str) -> bool:
    """A letter or digit of a script that puts spaces between words. "" is none."""
    return char.isalnum() and not UNSPACED_LETTER.match(char)


def _first_character(data: bytes) -> str:
    return data[:_LONGEST_CHARACTER].decode(errors="replace")[:1]


def _last_character(data: bytes) -> str:
    return data[-_LONGEST_CHARACTER:].decode(errors="replace")[-1:]


def _joined(left: bytes, right: bytes) -> bool:
    """Whether one word runs across the seam between `left` and `right`."""
    return is_word_character(_last_character(left)) and is_word_character(_first_character(right))


class _Needles:
    """Finds the tokens that complete one of some byte strings."""

    def __init__(self, needles: Sequence[str], vocabulary: Vocabulary):
        self._vocabulary = vocabulary
        self.needles = [needle.encode() for needle in needles]
        self._longest = max(map(len, self.needles))
        self._by_head: dict[bytes, list[bytes]] = {}
        for needle in self.needles:
            for cut in range(1, len(needle)):
                self._by_head.setdefault(needle[:cut], []).append(needle)
        anywhere = re.compile(b"|".join(map(re.escape, self.needles)))
        self._holders = [t for t, piece in enumerate(vocabulary.pieces) if anywhere.search(piece)]

    def open_from(self, text: bytes) -> int:
        """Where the earliest needle that is still incomplete begins; len(text) if none does."""
        starts = range(max(0, len(text) - self._longest + 1), len(text))
        return next((start for start in starts if text[start:] in self._by_head), len(text))

    def completions(self, tail: bytes) -> list[tuple[int, int, bytes]]:
        """(token, start, needle) for each needle that `tail` + token completes at `start`."""
        pieces, found = self._vocabulary.pieces, []
        for start in range(self.open_from(tail), len(tail)):
            for needle in self._by_head.get(tail[start:], ()):
                tokens = self._vocabulary.starting_with(needle[len(tail) - start :])
                found += [(token, start, needle) for token in tokens]
        for token in self._holders:
            for needle in self.needles:
                start = pieces[token].find(needle)
                while start >= 0:
                    found.append((token, len(tail) + start, needle))
                    start = pieces[token].find(needle, start + 1)
        return found


class BannedWords:
    """Bans each token that would leave a word standing whole in the text, case for case.

    A state is the text's tail: the start of a banned word, and the character before it.
    """

    def __init__(self, words: Sequence[str], vocabulary: Vocabulary):
        self._vocabulary = vocabulary
        self._needles = _Needles(words, vocabulary)
        self.allowed = lru_cache(_CACHED_STATES)(self._allowed)

    def start(self) -> bytes:
        return b""

    def advance(self, state: bytes, token: int) -> bytes:
        text = state + self._vocabulary.pieces[token]
        start = self._needles.open_from(text)
        before = _last_character(text[:start])
        if before == "\ufffd":  # a character that is still arriving
            return text[max(0, start - _LONGEST_CHARACTER) :]
        # Only the kind of the character matters, and fewer states mean fewer masks to build.
        return (b"\xc2\xaa" if is_word_character(before) else b"") + text[start:]

    def _allowed(self, state: bytes) -> Bits:
        banned = []
        for token, start, word in self._needles.completions(state):
            text = state + self._vocabulary.pieces[token]
            if not _joined(text[:start], word) and not _joined(word, text[start + len(word) :]):
                banned.append(token)
        return ~token_set(self._vocabulary.size, banned)

    def accepts(self, state: bytes) -> bool:
        return True


# The text's tail that could begin a stop string (None before any text), and for each of its
# bytes whether the text would be valid if it were cut there.
StopState = tuple[bytes | None, tuple[bool, ...]]


class StopStrings:
    """Ends a hypothesis at the first stop string, provided that the text before it is valid.

    `inside_tokens` says that a text which is valid stays so with part of a further token.
    """

    def __init__(self, stops: Sequence[str], vocabulary: Vocabulary, inside_tokens: bool):
        self._vocabulary = vocabulary
        self._needles = _Needles(stops, vocabulary)
        self._inside_tokens = inside_tokens
        self.verdict = lru_cache(_CACHED_STATES)(self._verdict)

    def start(self) -> StopState:
        return None, ()

    def _dropped(self, tail: bytes | None, token: int) -> int:
        """How many bytes decoding removes from the front of this token."""
        first = tail is None and self._vocabulary.drops_first_space
        return int(first and self._vocabulary.pieces[token].startswith(b" "))

    def advance(self, state: StopState, token: int, valid: bool) -> StopState:
        """`valid` says whether the text could have ended before `token`."""
        tail, cuts = state
        if not self._vocabulary.pieces[token]:
            return state
        piece = self._vocabulary.pieces[token][self._dropped(tail, token) :]
        text = (tail or b"") + piece
        cuts += tuple(valid and (self._inside_tokens or not at) for at in range(len(piece)))
        start = self._needles.open_from(text)
        return text[start:], cuts[start:]

    def _verdict(self, state: StopState, valid: bool) -> tuple[Bits, Bits]:
        """The tokens that complete a stop string, and those of them that leave a valid text."""
        tail, cuts = state
        earliest: dict[int, int] = {}
        for token, found, _ in self._needles.completions(tail or b""):
            if (start := found - self._dropped(tail, token)) >= 0:
                earliest[token] = min(start, earliest.get(token, start))
        good = [
            token
            for token, start in earliest.items()
            if (cuts[start] if start < len(cuts) else valid)
            and (start <= len(cuts) or self._inside_tokens)
        ]
        size = self._vocabulary.size
        return token_set(size, list(earliest)), token_set(size, good)
