"""A toy model that is a table from a token history to logits, and a loop to search it."""

import itertools
import math
import zlib

import numpy as np
import torch

from beamkit.search.step import BeamSearch
from beamkit.search.trellis import Trellis


class Toy:
    def __init__(self, vocab, seed=0, sharpness=2.0):
        self.vocab, self._seed, self._sharpness = vocab, seed, sharpness

    def logits(self, history):
        rng = np.random.default_rng(zlib.crc32(repr((self._seed, tuple(history))).encode()))
        return torch.tensor(rng.normal(size=self.vocab) * self._sharpness, dtype=torch.float32)

    def logprobs(self, history):
        return self.logits(history).double().log_softmax(0).tolist()

    def total(self, prompt, tokens):
        return sum(self.logprobs([*prompt, *tokens[:i]])[t] for i, t in enumerate(tokens))

    def every_hypothesis(self, spec):
        """Brute force: (score, tokens) of all sequences that end at an EOS or the limit."""
        found = []
        for length in range(1, spec.max_tokens + 1):
            for tokens in itertools.product(range(self.vocab), repeat=length):
                ended = tokens[-1] in spec.eos_ids or length == spec.max_tokens
                if ended and not set(tokens[:-1]) & set(spec.eos_ids):
                    total = self.total(spec.prompt_ids, tokens)
                    size = (5 + length) / 6 if spec.length_normalization == "wu" else length
                    found.append((total / size**spec.length_penalty, list(tokens)))
        return sorted(found, reverse=True)


def search(model, specs, compiler=None, starts=None, room=math.inf):
    """Each spec's Trellis. Spec i joins the batch at step `starts[i]`."""
    pool, running = BeamSearch(torch.device("cpu"), slots=1), {}
    trellises = [Trellis(spec) for spec in specs]
    for clock in itertools.count():
        for index, spec in enumerate(specs):
            if clock == (starts[index] if starts else 0):
                slot = pool.add(spec, compiler.compile(spec) if spec.constraints else None)
                running[index] = slot, {0: list(spec.prompt_ids)}
        if all(trellis.done for trellis in trellises):
            return trellises
        if not running:
            continue
        widest = max(specs[index].beam_width for index in running)
        present = np.array([[k in beams for k in range(widest)] for _, beams in running.values()])
        logits = [model.logits(own) for _, beams in running.values() for own in beams.values()]
        slots = np.array([slot for slot, _ in running.values()])
        readout = pool.step(slots, present, torch.stack(logits), room=room).read()
        for row, (index, (slot, beams)) in enumerate(list(running.items())):
            trellises[index].append(record := readout.record(row))
            live = np.flatnonzero(record.alive).tolist()
            running[index] = (
                slot,
                {k: [*beams[record.parents[k]], int(record.tokens[k])] for k in live},
            )
            if not live:
                pool.remove([running.pop(index)[0]])
