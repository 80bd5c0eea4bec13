"""Choosing among candidates by their agreement with each other."""

from collections.abc import Sequence

from sacrebleu.metrics import CHRF
from sacrebleu.metrics.helpers import extract_all_char_ngrams


def chrf_consensus(texts: Sequence[str]) -> list[float]:
    """Each text's mean chrF with every text as its reference, itself included.

    The highest is the minimum Bayes risk choice under a uniform distribution (Kumar and Byrne
    2004; Eikema and Aziz 2020). Takes K * K / 2 comparisons of n-gram counts for K texts.
    """
    metric = CHRF()
    counts = [extract_all_char_ngrams(text, metric.char_order, False) for text in texts]
    sizes = [[order.total() for order in own] for own in counts]
    sums = [0.0] * len(texts)
    for one in range(len(texts)):
        for other in range(one + 1):
            pairs = zip(counts[one], counts[other], strict=True)
            common = [(first & second).total() for first, second in pairs]
            for text, reference in {(one, other), (other, one)}:
                orders = zip(sizes[text], sizes[reference], common, strict=True)
                sums[text] += metric._compute_f_score([n for order in orders for n in order])
    return [total / len(texts) for total in sums]
