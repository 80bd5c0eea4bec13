"""The host's share of a decode step, as a GPU would wait for it. It takes no GPU.

    python -m eval.benchmark.host embedded
    python -m eval.benchmark.host vllm       # in an environment that has vLLM

A tiny model runs the GPU's code on the CPU. Graph replays, the scoring kernel and the output
projection stand for the device. They are computed in a first run, and the timed runs look their
results up, since a GPU's work would not empty the host's caches. All else counts, small tensor
operations too.
"""

import argparse
import copy
import dataclasses
import functools
import random
import statistics
import tempfile
import time
from collections import Counter

import torch
import transformers

import beamkit
from beamkit.engines.embedded import graphs
from beamkit.engines.embedded.admission import ticket_for
from beamkit.kernels.top_tokens import top_tokens
from tests.support import real_vllm
from tests.support.models import tiny_model

WIDTH, STEPS, REPEATS = 4, 48, 3
OPUS_MT = {"bad_words_ids": [[1]], "renormalize_logits": True}
spent = Counter()


def timed(name, work):
    @functools.wraps(work)
    def run(*args, **kwargs):
        started = time.perf_counter()
        try:
            return work(*args, **kwargs)
        finally:
            spent[name] += time.perf_counter() - started

    return run


class Device:
    """Does each piece of work once, and gives the same result when the run is repeated."""

    def __init__(self):
        self.results, self.calls = [], 0

    def running(self, work):
        def run(*args):
            if self.calls == len(self.results):
                self.results.append(copy.deepcopy(work(*args)))
            self.calls += 1
            return self.results[self.calls - 1]

        return run

    def record(self, work):
        """The forward pass is not replayed, since the logits are drawn at random."""
        output = work()
        return self.running(work) if output.dim() == 3 else lambda: output


def embedded_steps(engine, requests, prefixes):
    """Seconds for each step, and for each request to enter and leave."""
    rng, batch, seconds = random.Random(0), engine.new_batch(), []
    heads = [rng.choices(range(3, 70), k=300) for _ in range(prefixes)] or [[]]
    params = beamkit.BeamParams(beam_width=WIDTH, max_tokens=STEPS + 8, ignore_eos=True)
    prompts = [(heads[at % len(heads)], rng.choices(range(3, 70), k=30)) for at in range(requests)]
    started = time.perf_counter()
    for at, (head, rest) in enumerate(prompts):
        batch.add(ticket_for(engine.info, beamkit.Request(at, head + rest, params, len(head))))
    turnover = time.perf_counter() - started
    while batch.running:
        spent.clear()
        finished = timed("step", batch.step)()
        # Steps before a capture run the model itself.
        seconds += [spent["step"]] * (not spent["eager"] and not finished)
    started = time.perf_counter()
    assert all(running.trellis.best() for running in finished)
    turnover += time.perf_counter() - started + spent["step"] - seconds[-1]
    return statistics.mean(seconds), turnover / requests


def embedded():
    graphs.upload = timed("eager", graphs.upload)
    scoring_kernel = top_tokens.fast
    for name, family, generation, prefixes in (
        ("opus-mt's settings", "marian", OPUS_MT, 0),
        ("behind 20 prefixes", "llama", {}, 20),
    ):
        with tempfile.TemporaryDirectory() as folder:
            tiny_model(family, folder, generation=generation)
            engine = beamkit.load(folder, "embedded", device="cpu", max_rows=2048)
        device, runs = Device(), []
        graphs.recorder_for = lambda _, device=device: device.record
        top_tokens.fast = device.running(scoring_kernel)
        draw = device.running(lambda hidden: 2 * torch.randn(len(hidden), 70))
        engine.backend.decoder = dataclasses.replace(engine.backend.decoder, head=draw)
        for _ in range(1 + REPEATS):
            device.calls = 0
            runs.append(embedded_steps(engine, 2048 // WIDTH, prefixes))
        del runs[0]
        step, request = map(statistics.median, zip(*runs, strict=True))
        print(f"2,048 rows, {name}: {step * 1e3:.2f} ms a step; {request * 1e6:.0f} µs a request")


def on_vllm():
    real_vllm.set_environment()
    from beamkit.vllm_plugin.groups import Progress
    from beamkit.vllm_plugin.scheduler import BeamScheduling

    Progress.take_in = timed("taking in the transition", Progress.take_in)
    BeamScheduling._add_shadows = timed("scheduling the shadows", BeamScheduling._add_shadows)
    rng, runs = random.Random(0), []
    params = beamkit.BeamParams(beam_width=WIDTH, max_tokens=STEPS, ignore_eos=True)
    sizes = {"max_num_seqs": 1024, "max_num_batched_tokens": 8192, "kv_cache_memory_bytes": 2**28}
    with tempfile.TemporaryDirectory() as folder:
        tiny_model("llama", folder)
        with real_vllm.engine(folder, **sizes) as engine:
            for _ in range(REPEATS):
                prompts = [rng.choices(range(3, 70), k=rng.randint(1, 32)) for _ in range(256)]
                steps = []

                def requests(prompts=prompts, steps=steps):
                    yield from (beamkit.Request(*pair, params) for pair in enumerate(prompts))
                    for _ in range(STEPS - 1):
                        spent.clear()
                        yield None
                        steps.append(spent.copy())

                assert not any(result.error for result in engine.run(requests()))
                # The first two steps start the groups and their shadows.
                runs.append(
                    {name: statistics.mean(s[name] for s in steps[2:]) for name in steps[2]}
                )
    for name in runs[0]:
        print(f"256 groups, {name}: {statistics.median(r[name] for r in runs) * 1e3:.2f} ms a step")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("engine", choices=["embedded", "vllm"])
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    torch.set_num_threads(1)
    (embedded if parser.parse_args().engine == "embedded" else on_vllm)()
