"""BLEU, chrF and TER through sacreBLEU."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from sacrebleu.metrics import BLEU, CHRF, TER

from beamkit.errors import UnsupportedError, UsageError, first_line
from beamkit.metrics.metric import Array, Metric, References, reference_count
from beamkit.text.languages import Language

TRANSLATION_METRICS = ("bleu", "chrf++", "ter")


class Score(NamedTuple):
    name: str
    score: float
    signature: str

    def __str__(self) -> str:
        return f"{self.name} = {self.score:.2f}  {self.signature}"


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


def translation_metrics(
    names: Sequence[str], language: str | None, tokenize: str | None = None, lowercase: bool = False
) -> list[Metric]:
    asian = language in ("zh", "ja", "yue")  # without this, TER sees a sentence as one word
    makers = {
        "bleu": lambda: SacreMetric("BLEU", bleu_for(language, tokenize, lowercase)),
        "chrf": lambda: SacreMetric("chrF2", CHRF(lowercase=lowercase)),
        "chrf++": lambda: SacreMetric("chrF2++", CHRF(word_order=2, lowercase=lowercase)),
        "ter": lambda: SacreMetric("TER", TER(normalized=asian, asian_support=asian)),
    }
    chosen = list(dict.fromkeys(name.lower() for name in names))
    if unknown := [name for name in chosen if name not in makers]:
        raise UsageError(f"The metric must be one of {', '.join(makers)}; got {unknown[0]!r}.")
    return [makers[name]() for name in chosen]


class CorpusScores:
    """Keeps the metrics' summed statistics, not the texts, so its memory does not grow."""

    def __init__(self, language: str):
        self._metrics: list[Any] = [bleu_for(language), CHRF()]
        self._sums: list[Any] = [0] * len(self._metrics)
        self._rows = 0

    def add(self, predictions: Sequence[str], references: Sequence[str]) -> None:
        self._rows += len(predictions)
        for index, metric in enumerate(self._metrics):
            rows = metric._extract_corpus_statistics(predictions, [references])
            self._sums[index] += np.sum(rows, axis=0)

    def scores(self) -> list[Score]:
        if not self._rows:
            return []
        scores = []
        for metric, sums in zip(self._metrics, self._sums, strict=True):
            score = metric._compute_score_from_stats(sums.tolist())
            scores.append(Score(score.name, score.score, str(metric.get_signature())))
        return scores
