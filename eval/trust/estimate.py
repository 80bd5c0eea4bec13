"""Fits the estimate of quality on WMT14's later rows, and tests it on the first 1,000.

    python eval/trust/estimate.py DATA

It prints the weights for beamkit/tasks/translate/estimate.py, and tests those that are there.
"""

import math
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import sacrebleu

import beamkit
from beamkit.tasks.translate.estimate import UNSURE_BELOW, estimate, signs
from beamkit.tasks.translate.estimated import sentence_pairs

MODEL, SECOND_MODEL, PROMPT = (
    "google-t5/t5-small",
    "google/flan-t5-base",
    "translate German to English: ",
)
TESTED = 1000


class Row(NamedTuple):
    source: str
    translation: str
    logprobs: Sequence[float]
    backward: Sequence[float]
    chrf: float


def backward(pairs: Sequence[tuple[str, str]]) -> list[list[float]]:
    parts = [sentence_pairs(*pair, ("en", "de")) for pair in pairs]
    sources, translations = zip(*(one for own in parts for one in own), strict=True)
    with beamkit.load(SECOND_MODEL, dtype="bfloat16") as engine:
        scored = iter(engine.score([PROMPT + one for one in translations], list(sources)))
    return [[x for _ in own for x in next(scored).hypotheses[0].token_logprobs] for own in parts]


def translated(texts: list[str], references: list[str], dtype: str) -> list[Row]:
    results = beamkit.translate(texts, "en", "de", model=MODEL, dtype=dtype).to_list()
    pairs = [(row["text"], row["prediction"]) for row in results]
    return [
        Row(
            *pair,
            row["nbest"][0]["token_logprobs"],
            own,
            sacrebleu.sentence_chrf(pair[1], [right]).score,
        )
        for pair, row, own, right in zip(pairs, results, backward(pairs), references, strict=True)
    ]


def tell(name: str, values: Sequence[float], rows: Sequence[Row]) -> None:
    chrf, tenth = np.array([row.chrf for row in rows]), len(rows) // 10
    ordered = chrf[np.argsort(values)]
    gap = ordered[tenth:].mean() - ordered[:tenth].mean()
    print(f"{name}: correlates {np.corrcoef(values, chrf)[0, 1]:.3f}; lowest tenth {gap:.1f} under")


def report(fitted: Sequence[Row], tested: Sequence[Row]) -> None:
    tell("Confidence", [math.exp(np.mean(row.logprobs)) for row in tested], tested)
    for name, used in (("One pass", 3), ("Two passes", 4)):
        table = np.array([signs(*row[:used]) for row in fitted])
        weights = np.linalg.lstsq(table, [row.chrf for row in fitted])[0]
        tenth = np.quantile(table @ weights, 0.1)
        print(f"Weights {weights.round(1)}; the lowest tenth ends at {tenth:.1f}")
        values = np.array([estimate(*row[:used]) for row in tested])
        tell(name, values, tested)
        chrf, unsure = np.array([row.chrf for row in tested]), values < UNSURE_BELOW
        worst = chrf < np.quantile(chrf, 0.1)
        print(
            f"  {unsure.mean():.1%} are unsure, with chrF {chrf[unsure].mean():.1f} against "
            f"{chrf[~unsure].mean():.1f}; so are {unsure[worst].mean():.0%} of the worst tenth"
        )


if __name__ == "__main__":
    texts, references = (
        Path(sys.argv[1], "wmt14", f"newstest2014.{side}").read_text().rstrip("\n").split("\n")
        for side in ("en", "de")
    )
    tested = translated(texts[:TESTED], references[:TESTED], "float32")
    fitted = translated(texts[TESTED:], references[TESTED:], "int8")
    print(sacrebleu.corpus_bleu([row.translation for row in tested + fitted], [references]))
    report(fitted, tested)
