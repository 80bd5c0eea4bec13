"""BLEU and chrF through sacreBLEU, added up as rows arrive."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from sacrebleu.metrics import BLEU, CHRF


class Score(NamedTuple):
    name: str
    score: float
    signature: str

    def __str__(self) -> str:
        return f"{self.name} = {self.score:.2f}  {self.signature}"


def bleu_for(language: str) -> BLEU:
    """With sacreBLEU's tokenizer for the language; by characters if that needs a missing MeCab."""
    try:
        return BLEU(trg_lang=language, force=True)
    except RuntimeError:
        return BLEU(tokenize="char", force=True)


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
