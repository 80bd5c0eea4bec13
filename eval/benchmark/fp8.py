"""What FP8's rounding costs, emulated on a CPU.

    python -m eval.benchmark.fp8 DATA [rouge] [divergence]

The GPU's back end runs with each kernel's reference in its place. So the same weights, inputs,
keys and values are rounded as on a GPU, and only the order of sums differs.
"""

import argparse
import contextlib
import json
from pathlib import Path

import pytest
import torch
from rouge_score.rouge_scorer import RougeScorer
from torch.nn.functional import kl_div
from transformers import AutoTokenizer

import beamkit
from beamkit.engines import precision
from beamkit.models.targets import GivenText
from eval.benchmark.workloads import WORKLOADS
from tests.support.graphs import references_as_kernels

ARTICLES, QUESTIONS = 40, 24


@contextlib.contextmanager
def engine_in(dtype, model):
    with pytest.MonkeyPatch.context() as patch:
        if dtype != "float32":
            references_as_kernels(patch)
            patch.setattr(precision, "half_dtype", lambda device: torch.bfloat16)
        yield beamkit.load(model, "embedded", device="cpu", dtype=dtype, memory_budget="6GB")


def rouge(data):
    workload, names = WORKLOADS["bart"], ("rouge1", "rouge2", "rougeL")
    prompts = workload.read(data, AutoTokenizer.from_pretrained(workload.model), ARTICLES).prompts
    lines = (data / "cnndm" / "articles.jsonl").read_text("utf-8").split("\n")[:ARTICLES]
    references, scorer = (
        [json.loads(line)["highlights"] for line in lines],
        RougeScorer(names, True),
    )
    texts, means = {}, {}
    for dtype in ("float32", "fp8"):
        with engine_in(dtype, workload.model) as engine:
            texts[dtype] = [result.hypotheses[0].text for result in engine.beam_search(prompts)]
        scores = list(map(scorer.score, references, texts[dtype]))
        means[dtype] = {n: 100 * sum(one[n].fmeasure for one in scores) / ARTICLES for n in names}
    for name in names:
        exact, rounded = (means[dtype][name] for dtype in means)
        print(f"{name}: {exact:.2f} in float32, {rounded:.2f} in fp8: {rounded / exact:.1%}")
    print(f"{sum(map(str.__eq__, *texts.values()))} of {ARTICLES} summaries are the same.")


@torch.inference_mode()
def _log_probabilities(engine, texts):
    read, found = engine.backend.prompt_reader(), []
    for text in texts:
        states = torch.cat(list(read([text], len(text.inputs))))
        found.append(engine.backend.decoder.head(states).float().log_softmax(1))
    return torch.cat(found)


def divergence(data):
    """Of the next token from float32's, over float32's answers to Spider questions."""
    workload = WORKLOADS["spider"]
    prompts = workload.read(data, AutoTokenizer.from_pretrained(workload.model), QUESTIONS).prompts
    with engine_in("float32", workload.model) as engine:
        results = engine.beam_search(prompts, beamkit.BeamParams(beam_width=1, max_tokens=48))
        texts = [
            GivenText(tuple(prompt[:-1]), (prompt[-1],), tuple(result.hypotheses[0].token_ids))
            for prompt, result in zip(prompts, results, strict=True)
        ]
        wanted = _log_probabilities(engine, texts)
    for dtype in ("bfloat16", "fp8"):
        with engine_in(dtype, workload.model) as engine:
            found = _log_probabilities(engine, texts)
        error = kl_div(found, wanted, reduction="batchmean", log_target=True)
        same = (found.argmax(1) == wanted.argmax(1)).float().mean()
        print(f"{dtype}: {error:.4f} nats; the same best token at {same:.1%} of {len(wanted)}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("parts", nargs="*", default=["rouge", "divergence"])
    given = parser.parse_args()
    for part in given.parts:
        {"rouge": rouge, "divergence": divergence}[part](given.data)
