"""BLEU, chrF and TER through sacreBLEU.

It has no public way to a row's statistics, which intervals and oracles need. So this module, and no
other, uses its private parts, and pyproject.toml caps its version.
"""

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from sacrebleu.metrics import BLEU, CHRF, TER, lib_ter
from sacrebleu.metrics.helpers import extract_all_char_ngrams

from beamkit.errors import DataError, UnsupportedError, UsageError, first_line
from beamkit.scoring.metric import Array, Metric, References, reference_count
from beamkit.scoring.ter import band_distances
from beamkit.text.languages import Language

# sacreBLEU's table for one row takes memory as the square of its words.
MAX_TER_WORDS = 5000
# Below this, its own edit distance is the faster, since it remembers the starts of rows.
_LEAST_BATCHED_WORDS = 25


def bleu_for(language: str | None, tokenize: str | None = None, lowercase: bool = False) -> BLEU:
    """With sacreBLEU's tokenizer for the language.

    By characters where that needs a missing MeCab, or would take a whole clause for one word.
    """
    if tokenize is not None:
        if tokenize not in BLEU.TOKENIZERS:
            known = ", ".join(BLEU.TOKENIZERS)
            raise UsageError(f"The tokenizer must be one of {known}; got {tokenize!r}.")
        try:
            return BLEU(lowercase, True, tokenize)
        except Exception as error:  # it may need a package, or a download
            raise UnsupportedError(
                f"sacreBLEU cannot start its {tokenize} tokenizer: {first_line(error)}"
            ) from error
    try:
        bleu = BLEU(lowercase, True, trg_lang=language or "")
    except RuntimeError:
        return BLEU(lowercase, True, "char")
    if language and bleu.tokenizer_signature == "13a" and not Language.parse(language).uses_spaces:
        return BLEU(lowercase, True, "char")
    return bleu


class SacreMetric(Metric):
    def __init__(self, name: str, metric: Any):
        self.name, self._metric = name, metric
        self.lower_is_better = isinstance(metric, TER)

    def statistics(self, texts: Sequence[str], references: Sequence[str]) -> Array:
        metric = self._metric
        (prepared,) = metric._cache_references([[_line(one)] for one in references])
        segments = (metric._preprocess_segment(_line(text)) for text in texts)
        return np.array([metric._compute_segment_statistics(s, prepared) for s in segments], float)

    def score(self, sums: Array) -> float:
        return float(self._metric._compute_score_from_stats(sums.tolist()).score)

    def row_score(self, statistics: Array) -> float:
        if not isinstance(self._metric, BLEU):
            return self.score(statistics)
        # As sentence BLEU does: a text of three words has no 4-grams to be marked down for.
        length, reference, *counts = map(int, statistics)
        order = len(counts) // 2
        return BLEU.compute_bleu(
            counts[:order], counts[order:], length, reference, "exp", effective_order=True
        ).score

    def signature(self, references: References, extra: dict[str, int]) -> str:
        signature = self._metric.get_signature()
        for name, value in {"nrefs": reference_count(references), **extra}.items():
            signature.update(name, value)
        return str(signature)


def _line(text: str) -> str:
    """The text as the `sacrebleu` command would read it from a file."""
    return text.replace("\n", " ").rstrip()


class _Asked:
    """Stands in for sacreBLEU's edit distance. Only the unshifted words' trace is ever read."""

    def __init__(self, trace: str):
        self.orders: list[list[str]] = []
        self.answers: Iterator[int] = itertools.repeat(0)
        self._trace = trace

    def __call__(self, order: list[str]) -> tuple[int, str]:
        self.orders.append(order)
        return next(self.answers), self._trace


def _edits(words: list[str], reference: list[str]) -> int:
    """As `lib_ter.translation_edit_rate`, but each round's shifts are measured together."""
    if min(len(words), len(reference)) < _LEAST_BATCHED_WORDS:
        return lib_ter.translation_edit_rate(words, reference)[0]
    shifts = tried = 0
    while True:
        distance, trace = lib_ter.BeamEditDistance(reference)(words)
        # A first pass only notes the orders that sacreBLEU asks about. The second gives answers.
        asked = _Asked(trace)
        if lib_ter._shift(words, reference, asked, tried)[2] >= lib_ter._MAX_SHIFT_CANDIDATES:
            return shifts + distance
        asked.answers = iter(band_distances(asked.orders, reference, lib_ter._BEAM_WIDTH))
        gain, words, tried = lib_ter._shift(words, reference, asked, tried)
        if gain <= 0:
            return shifts + distance
        shifts += 1


class _Ter(TER):
    def _compute_segment_statistics(self, hypothesis: str, ref_kwargs: Any) -> list[float]:
        words, references = hypothesis.split(), ref_kwargs["ref_words"]
        if (longest := max(map(len, [words, *references]))) > MAX_TER_WORDS:
            raise DataError(
                f"A row has {longest:,} words, and TER takes {MAX_TER_WORDS:,}. Cut it into "
                "several rows, or choose the other metrics with --metric."
            )
        edits = min(_edits(words, reference) for reference in references)
        return [edits, sum(map(len, references)) / len(references)]


def translation_metrics(
    language: str | None, tokenize: str | None, lowercase: bool
) -> dict[str, Callable[[], Metric]]:
    asian = language in ("zh", "ja", "yue")  # without this, TER sees a sentence as one word
    return {
        "bleu": lambda: SacreMetric("BLEU", bleu_for(language, tokenize, lowercase)),
        "chrf": lambda: SacreMetric("chrF2", CHRF(lowercase=lowercase)),
        "chrf++": lambda: SacreMetric("chrF2++", CHRF(word_order=2, lowercase=lowercase)),
        "ter": lambda: SacreMetric("TER", _Ter(normalized=asian, asian_support=asian)),
    }


def chrf_matrix(texts: Sequence[str]) -> Array:
    """[K, K]: each text's chrF with each as its reference. Takes K * K / 2 comparisons."""
    metric = CHRF()
    counts = [extract_all_char_ngrams(text, metric.char_order, False) for text in texts]
    sizes = [[order.total() for order in own] for own in counts]
    scores = np.zeros((len(texts), len(texts)))
    for one in range(len(texts)):
        for other in range(one + 1):
            pairs = zip(counts[one], counts[other], strict=True)
            common = [(first & second).total() for first, second in pairs]
            for text, reference in {(one, other), (other, one)}:
                orders = zip(sizes[text], sizes[reference], common, strict=True)
                scores[text, reference] = metric._compute_f_score([n for o in orders for n in o])
    return scores
