"""Where int8's error comes from in a language model: each kind of projection, rounded alone.

    python -m eval.benchmark.rounding DATA

The error is the KL divergence of the next token's distribution from float32's. It is a mean over
the answers that float32 gives to some of the benchmark's Spider questions.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import torch
from torch.nn.functional import kl_div, scaled_dot_product_attention
from transformers import AutoTokenizer

import beamkit
from beamkit.backends.cpu.int8 import Int8Linear
from eval.benchmark.workloads import WORKLOADS

PARTS = {
    "queries, keys and values": ("attention", "qkv"),
    "attention's output": ("attention", "out"),
    "feed-forward input": ("feed_forward", "up"),
    "feed-forward output": ("feed_forward", "down"),
}


class Causal:
    def attend(self, layer, part, projected):
        by_head = [one.transpose(0, 1) for one in projected.split()]
        mixed = scaled_dot_product_attention(*by_head, is_causal=True, scale=1, enable_gqa=True)
        return mixed.transpose(0, 1)


def rounded(decoder, *parts):
    def changed(block):
        for owner, name in parts:
            own = getattr(block, owner)
            block = replace(
                block, **{owner: replace(own, **{name: Int8Linear(getattr(own, name))})}
            )
        return block

    return replace(decoder, blocks=list(map(changed, decoder.blocks)))


def log_probabilities(decoder, pairs):
    found = []
    for prompt, answer in pairs:
        tokens = torch.tensor([*prompt, *answer[:-1]])
        states = decoder.hidden(tokens, torch.arange(len(tokens)), Causal())
        found.append(decoder.head(states[-len(answer) :]).log_softmax(1))
    return torch.cat(found)


@torch.inference_mode()
def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--rows", type=int, default=4)
    arguments, workload = parser.parse_args(), WORKLOADS["spider"]
    tokenizer = AutoTokenizer.from_pretrained(workload.model)
    prompts = workload.read(arguments.data, tokenizer, arguments.rows).prompts
    engine = beamkit.load(workload.model, "embedded", device="cpu")
    results = engine.beam_search(prompts, beamkit.BeamParams(beam_width=1, max_tokens=48))
    pairs = [(one, own.hypotheses[0].token_ids) for one, own in zip(prompts, results, strict=True)]
    exact = engine.backend.decoder
    wanted = log_probabilities(exact, pairs)

    def report(name, decoder):
        found = log_probabilities(decoder, pairs)
        error = kl_div(found, wanted, reduction="batchmean", log_target=True)
        print(f"{name:28}{error:.4f}", flush=True)

    print(f"{workload.model}, {len(wanted)} tokens")
    for name, part in PARTS.items():
        report(name, rounded(exact, part))
    report("output projection", with_head := replace(exact, head=Int8Linear(exact.head)))
    report("all of them", rounded(with_head, *PARTS.values()))
    report("--dtype int8", beamkit.load(workload.model, "embedded", dtype="int8").backend.decoder)


if __name__ == "__main__":
    main()
