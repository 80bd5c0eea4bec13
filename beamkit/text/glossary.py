"""Terms that must be translated in one way."""

import unicodedata
from collections.abc import Iterable
from typing import NamedTuple

import regex

from beamkit.errors import UsageError
from beamkit.text.scripts import JOINED

# A word of a script that has no spaces may begin and end anywhere.
_TOKEN = regex.compile(rf"[[\p{{L}}\p{{M}}\p{{N}}_]--[{JOINED}]]+|\S", regex.VERSION1)


class Term(NamedTuple):
    start: int
    end: int
    target: str


def _key(tokens: Iterable[str]) -> tuple[str, ...]:
    return tuple(unicodedata.normalize("NFC", token).replace("’", "'") for token in tokens)


def _folded(key: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(token.casefold() for token in key)


def _is_acronym(key: tuple[str, ...]) -> bool:
    return "".join(key).isupper()


class Glossary:
    """Matches whole words in any case, the longest term first. `IT` does not match `it`."""

    def __init__(self, entries: Iterable[tuple[str, str]]):
        self._entries: dict[tuple[str, ...], dict[tuple[str, ...], str]] = {}
        self._longest: dict[str, int] = {}
        for source, target in entries:
            if not all(isinstance(side, str) and side.strip() for side in (source, target)):
                raise UsageError(
                    f"A glossary entry needs two terms; got {source!r} and {target!r}."
                )
            key = _key(_TOKEN.findall(source))
            folded, target = _folded(key), unicodedata.normalize("NFC", target.strip())
            if (other := self._entries.setdefault(folded, {}).setdefault(key, target)) != target:
                raise UsageError(
                    f"The glossary gives {source!r} as both {other!r} and {target!r}. Keep one."
                )
            self._longest[folded[0]] = max(len(key), self._longest.get(folded[0], 0))

    def _target(self, key: tuple[str, ...]) -> str | None:
        spellings = self._entries.get(_folded(key), {})
        loose = (target for own, target in spellings.items() if not _is_acronym(own))
        return spellings.get(key) or next(loose, None)

    def find(self, text: str) -> list[Term]:
        if not self._entries:
            return []
        matches = list(_TOKEN.finditer(text))
        words = _key(match[0] for match in matches)
        terms, at = [], 0
        while at < len(words):
            longest = min(self._longest.get(words[at].casefold(), 0), len(words) - at)
            for length in range(longest, 0, -1):
                if target := self._target(words[at : at + length]):
                    terms.append(Term(matches[at].start(), matches[at + length - 1].end(), target))
                    at += length - 1
                    break
            at += 1
        return terms
