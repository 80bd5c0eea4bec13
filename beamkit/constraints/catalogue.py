"""Tokenizing very many short texts. A catalogue repeats its words, so each is tokenized once.

That is right only where a tokenizer treats words apart. So every hundredth text is also tokenized
whole, and a batch in which one differs is tokenized whole altogether.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from beamkit.constraints.vocabulary import Vocabulary

END = -1  # follows each text's tokens
_BATCH, _CHECK_EVERY = 20_000, 100
# Other white space, and what may open a special token, is split by rules that look further.
_PLAIN = re.compile(r"[^\s<\[]+(?: [^\s<\[]+)*")
_WORDS = re.compile(r"\n| ?\S+")
_WORDS_AND_DIGITS = re.compile(r"[\n0-9]| [^\s0-9]*|[^\s0-9]+")
_JOINED_DIGIT = re.compile(rb"[0-9].|.[0-9]", re.DOTALL)

Tokens = NDArray[np.int64]


def _flat(spellings: Iterable[Sequence[int]]) -> Tokens:
    return np.fromiter(chain.from_iterable(spellings), np.int64)


def _whole(texts: Sequence[str], vocabulary: Vocabulary) -> Tokens:
    return _flat([*tokens, END] for tokens in vocabulary.encode(texts, "choice"))


def _by_words(texts: list[str], vocabulary: Vocabulary, words: re.Pattern[str]) -> Tokens | None:
    parts = words.findall(joined := "\n".join([*texts, ""]))
    distinct = list(set(parts) - {"\n"})
    spelling = dict(zip(distinct, vocabulary.tokenize_all(distinct), strict=True)) | {"\n": [END]}
    sample = texts[::_CHECK_EVERY]
    by_words = [_flat(map(spelling.__getitem__, words.findall(text))).tolist() for text in sample]
    if by_words != vocabulary.tokenize_all(sample):
        return None
    tokens = _flat(map(spelling.__getitem__, parts))
    if tokens.max() >= vocabulary.size:
        return None
    pieces = np.array([*vocabulary.pieces, b"\n"], object)
    if vocabulary.drops_first_space:
        joined = "".join([f" {text}\n" for text in texts])
    return tokens if b"".join(pieces[tokens].tolist()) == joined.encode() else None


def _batches(texts: Sequence[str], vocabulary: Vocabulary) -> Iterator[Tokens]:
    if len(texts) < _CHECK_EVERY**2:
        yield _whole(texts, vocabulary)
        return
    # Where digits have no token in common with their neighbours, each is a word.
    joins_digits = vocabulary.drops_first_space or any(map(_JOINED_DIGIT.search, vocabulary.pieces))
    words = _WORDS if joins_digits else _WORDS_AND_DIGITS
    for first in range(0, len(texts), _BATCH):
        plain: list[str] = []
        others: list[str] = []
        for text in texts[first : first + _BATCH]:
            (plain if _PLAIN.fullmatch(text) else others).append(text)
        if plain and (tokens := _by_words(plain, vocabulary, words)) is not None:
            yield tokens
        else:
            others += plain
        if others:
            yield _whole(others, vocabulary)


def tokenize_catalogue(texts: Sequence[str], vocabulary: Vocabulary) -> Tokens:
    """In no particular order. Raises UsageError for a text that the model cannot write."""
    return np.concatenate(list(_batches(texts, vocabulary)))
