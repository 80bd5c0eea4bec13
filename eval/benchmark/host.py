"""The host's share of a decode step, as a GPU would wait for it. It takes no GPU.

    python -m eval.benchmark.host embedded
    python -m eval.benchmark.host vllm       # in an environment that has vLLM

A tiny model runs the GPU's back end on the CPU. Graph replays, and the model's passes over prompts,
stand for the device. They are computed in a first run, and the timed runs look their results up,
since a GPU's work would not empty the host's caches. All else counts, small tensor operations too.
"""

import argparse
import copy
import functools
import itertools
import random
import statistics
import tempfile
import time
from collections import Counter

import pytest
import torch
import transformers

import beamkit
from beamkit.backends.cuda import graphs, prompts
from beamkit.backends.cuda.batch import CudaBatch
from beamkit.models.decoder import Decoder, Stack
from tests.support import real_vllm
from tests.support.graphs import references_as_kernels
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
        self.results, self.calls, self.is_busy, self.state = [], 0, False, torch.empty(0)

    def running(self, work):
        def run(*args):
            if self.is_busy:
                return work(*args)
            if self.calls == len(self.results):
                self.is_busy = True
                self.results.append(copy.deepcopy((work(*args), self.state)))
                self.is_busy = False
            output, state = self.results[self.calls]
            self.calls += 1
            self.state.copy_(state)
            return output

        return run


def embedded_run(engine, requests, steps):
    """Seconds for a step, and for a request to be read, enter and leave."""
    steps.clear()
    started = time.perf_counter()
    assert not any(result.error for result in engine.run(requests))
    seconds, step = time.perf_counter() - started, statistics.mean(steps[1:-1])
    return step, (seconds - step * (len(steps) - 1)) / len(requests)


@torch.inference_mode()
def embedded_costs(family, generation, prefixes, patch):
    rng, device, steps, step = random.Random(0), Device(), [], CudaBatch.step
    heads = [rng.choices(range(3, 70), k=300) for _ in range(prefixes)] or [[]]
    params = beamkit.BeamParams(beam_width=WIDTH, max_tokens=STEPS, ignore_eos=True)
    requests = [
        beamkit.Request(at, (*head, *rng.choices(range(3, 70), k=30)), params, len(head))
        for at, head in zip(range(2048 // WIDTH), itertools.cycle(heads))
    ]

    def timed_step(batch):
        started = time.perf_counter()
        finished = step(batch)
        steps.append(time.perf_counter() - started)
        return finished

    references_as_kernels(patch)
    patch.setattr(CudaBatch, "step", timed_step)
    patch.setattr(graphs, "recorder_for", lambda *_: device.running)
    patch.setattr(prompts, "rotate_and_store", device.running(prompts.rotate_and_store))
    for kind, name in ((Stack, "hidden"), (Stack, "read"), (Decoder, "source_kv")):
        patch.setattr(kind, name, device.running(getattr(kind, name)))
    with tempfile.TemporaryDirectory() as folder:
        tiny_model(family, folder, generation=generation)
        engine = beamkit.load(folder, "embedded", device="cpu", max_rows=2048)
    device.is_busy, runs = True, []
    embedded_run(engine, requests, steps)  # which captures the graphs, and reads the prefixes
    device.is_busy, device.state = False, engine.backend.spare._cells.end
    for _ in range(1 + 3 * REPEATS):
        device.calls = 0
        runs.append(embedded_run(engine, requests, steps))
    return map(statistics.median, zip(*runs[1:], strict=True))


def embedded():
    for name, *case in (
        ("opus-mt's settings", "marian", OPUS_MT, 0),
        ("behind 20 prefixes", "llama", {}, 20),
    ):
        with pytest.MonkeyPatch.context() as patch:
            step, request = embedded_costs(*case, patch)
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
                texts = [rng.choices(range(3, 70), k=rng.randint(1, 32)) for _ in range(256)]
                steps = []

                def requests(texts=texts, steps=steps):
                    yield from (beamkit.Request(*pair, params) for pair in enumerate(texts))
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
