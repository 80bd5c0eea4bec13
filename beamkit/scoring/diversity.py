"""How much the hypotheses of an n-best list differ from each other."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from sacrebleu.metrics import BLEU

_ORDER = 4
Grams = Counter[tuple[str, ...]]


@dataclass(frozen=True)
class Diversity:
    """Over the rows that have several hypotheses; all but `hypotheses` are from 0 to 100.

    `distinct_2` (Li et al. 2016) is the share of a list's bigrams that are not repeats.
    `self_bleu` (Zhu et al. 2018) scores each hypothesis with the others as its references.
    """

    hypotheses: float
    distinct_texts: float
    distinct_2: float
    self_bleu: float


def _grams(words: Sequence[str]) -> Grams:
    spans = ((at, at + n) for n in range(1, _ORDER + 1) for at in range(len(words) - n + 1))
    return Counter(tuple(words[start:end]) for start, end in spans)


def _self_bleu(lists: Sequence[Sequence[Sequence[str]]]) -> float:
    """Linear in a list's length: the others' highest count of an n-gram is one of its top two."""
    matched, total, length, reference = [0] * _ORDER, [0] * _ORDER, 0, 0
    for texts in lists:
        counted = list(map(_grams, texts))
        top: dict[tuple[str, ...], list[int]] = {}
        for grams in counted:
            for gram, count in grams.items():
                top[gram] = sorted([*top.get(gram, [0]), count])[-2:]
        for grams in counted:
            for gram, count in grams.items():
                total[len(gram) - 1] += count
                matched[len(gram) - 1] += min(count, top[gram][0])
        sizes = Counter(map(len, texts))
        for size, times in sizes.items():
            others = (other for other in sizes if other != size or times > 1)
            length += times * size
            reference += times * min((abs(other - size), other) for other in others)[1]
    return BLEU.compute_bleu(matched, total, length, reference, "exp").score


def diversity(
    nbest: Sequence[Sequence[str]], tokenize: Callable[[str], Sequence[str]]
) -> Diversity | None:
    if not (several := [texts for texts in nbest if len(texts) > 1]):
        return None
    lists = [list(map(tokenize, texts)) for texts in several]
    count, distinct, bigrams = sum(map(len, several)), 0, 0
    for texts in lists:
        pairs = [tuple(words[at : at + 2]) for words in texts for at in range(len(words) - 1)]
        distinct, bigrams = distinct + len(set(pairs)), bigrams + len(pairs)
    return Diversity(
        hypotheses=count / len(several),
        distinct_texts=100 * sum(len(set(texts)) for texts in several) / count,
        distinct_2=100 * distinct / max(bigrams, 1),
        self_bleu=_self_bleu(lists),
    )
