"""What filtering and reranking gain on WMT14: python -m eval.rescoring.quality DATA."""

import argparse
import random
import statistics
from pathlib import Path

import beamkit
from eval.rescoring.speed import MODEL, wmt14_pairs

JUDGE = "google/flan-t5-base"
BACKWARD = {"rerank_by": "backward", "rerank_template": "translate German to English: {text}"}
SEARCH = {"model": MODEL, "split": False, "protect": False, "beam_width": 4, "n_best": 4}
KEPT = 0.9


def filtering(pairs):
    """Each source with its reference, and with four faults that crawled corpora have."""
    rng, (sources, targets) = random.Random(0), zip(*pairs, strict=True)
    words = [target.split() for target in targets]
    corpora = {
        "clean": targets,
        "another row's": targets[1:] + targets[:1],
        "words shuffled": [" ".join(rng.sample(own, len(own))) for own in words],
        "first half": [" ".join(own[: (len(own) + 1) // 2]) for own in words],
        "source copied": sources,
    }
    rows = {"en": sources, "de": list(map(list, zip(*corpora.values(), strict=True)))}
    found = beamkit.rescore(rows, model=MODEL, source="en", target="de", target_column="de")
    by_text = [{one["text"]: one["score"] for one in nbest} for nbest in found["nbest"]]
    scores = {
        name: [own[text] for own, text in zip(by_text, texts, strict=True)]
        for name, texts in corpora.items()
    }
    least = sorted(scores["clean"])[round(len(pairs) * (1 - KEPT))]
    for name, own in scores.items():
        dropped = statistics.mean(score < least for score in own)
        print(f"{name}: median {statistics.median(own):.2f}; {dropped:.0%} under {least:.2f}")


def _report(label, pairs, texts, baseline):
    references = [de for _, de in pairs]
    report = beamkit.score(
        "translation", texts, reference=references, baseline=baseline, metric=["bleu", "chrf++"]
    )
    for one in report["scores"]:
        change = f"{one['baseline']:.2f} to {one['score']:.2f}, p = {one['p_value']:.3f}"
        print(f"{label}: {one['name']} {change}", flush=True)


def _best(nbest, weight):
    return max(nbest, key=lambda one: (1 - weight) * one["score"] + weight * one["rerank_score"])


def reranking(pairs):
    """Each hypothesis keeps both scores, so one run gives every weight. 0 is the model alone."""
    sources = [en for en, _ in pairs]
    rows = beamkit.translate(sources, "en", "de", **SEARCH, rerank_model=JUDGE, **BACKWARD)
    lists = list(rows["nbest"])
    chosen = {weight: [_best(own, weight)["text"] for own in lists] for weight in (0, 0.5, 1)}
    for weight in (0.5, 1):
        _report(f"Weight {weight}", pairs, chosen[weight], chosen[0])


def main():
    parts = {"filtering": filtering, "reranking": reranking}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--rows", type=int, default=300)
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    given = parser.parse_args()
    pairs = wmt14_pairs(given.data, None)
    pairs = pairs[:: len(pairs) // given.rows][: given.rows]
    for name in given.only:
        parts[name](pairs)


if __name__ == "__main__":
    main()
