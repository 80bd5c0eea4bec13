"""What the host launches for a step, at real sizes on the meta device."""

import random

import pytest

from beamkit import BeamParams, Request
from beamkit.backends.cuda.batch import CudaBatch
from beamkit.backends.tickets import Tickets
from eval.benchmark import device_cost
from tests.support.meta_gpu import MetaGpu, meta_engine, real_config

PARAMS = BeamParams(beam_width=4, max_tokens=64, ignore_eos=True)
BUDGET = 40 * 2**30


def batch_of(engine, requests, prefixes=0, params=PARAMS):
    rng, batch = random.Random(0), engine.backend.new_batch()
    heads = [rng.choices(range(3, 999), k=rng.randint(200, 400)) for _ in range(prefixes)] or [[]]
    for index in range(requests):
        head, rest = heads[index % len(heads)], rng.choices(range(3, 999), k=rng.randint(8, 60))
        batch.add(Tickets(engine.info)(Request(index, head + rest, params, len(head))))
    return batch


def launches_of_steps(gpu, batch, steps):
    """For each step, its launches by name."""
    found = []
    for _ in range(steps):
        with gpu.counted() as launches:
            assert not batch.step()
        found.append(+launches)
    return found


def test_a_step_launches_as_much_behind_twenty_prefixes_as_behind_one(monkeypatch):
    with MetaGpu(monkeypatch) as gpu:
        one, twenty = (
            launches_of_steps(gpu, batch_of(engine, 40, prefixes), 6)
            for prefixes in (1, 20)
            for engine in [meta_engine(real_config("qwen2"), memory_budget=BUDGET)]
        )
        waits = gpu.waits
    for ours, theirs in zip(one[1:], twenty[1:], strict=True):
        assert abs(ours.total() - theirs.total()) <= 2  # a step in which a request takes a page
    prefill, eager, *_, replayed = twenty
    assert eager["_paged_attention"] == 2 * 28  # each layer's prefixes, and the rest
    assert replayed["graph"] == 2  # the forward pass, and the choice of beams
    assert replayed.total() < 10 < eager.total() < prefill.total()
    assert waits == 2  # copies of the transition and of the cells taken, which nothing waits for


@pytest.mark.parametrize(
    ("family", "prefixes"), [("marian", 0), ("t5", 0), ("gptj", 0), ("qwen2", 1)]
)
def test_twenty_requests_are_read_with_as_many_launches_as_one(family, prefixes, monkeypatch):
    params = BeamParams(**{**vars(PARAMS), "no_repeat_ngram_size": 3})
    with MetaGpu(monkeypatch) as gpu:
        one, twenty = (
            launches_of_steps(gpu, batch_of(engine, requests, prefixes * requests, params), 1)[0]
            for requests in (1, 20)
            for engine in [meta_engine(real_config(family), memory_budget=BUDGET)]
        )
        waits = gpu.waits
    assert one == twenty
    assert one["_paged_attention"]
    assert waits == 2  # as in any step, and none for the encoder
    assert gpu.cudnn_attention == ({False} if family == "t5" else set())


def test_nearly_every_step_of_a_job_is_replayed(monkeypatch):
    rng, steps, step = random.Random(0), [], CudaBatch.step

    def watched(batch):
        with gpu.counted() as launches:
            finished = step(batch)
        steps.append((len(batch), launches["graph"], launches.total()))
        return finished

    monkeypatch.setattr(CudaBatch, "step", watched)
    prompts = [rng.choices(range(3, 999), k=rng.randint(8, 60)) for _ in range(640)]
    params = [BeamParams(max_tokens=len(prompt), ignore_eos=True) for prompt in prompts]
    with MetaGpu(monkeypatch) as gpu:
        engine = meta_engine(real_config("marian"), memory_budget=BUDGET, max_rows=256)
        assert not any(result.error for result in engine.beam_search(prompts, params))
    full = [(replays, launches) for running, replays, launches in steps if running > 32]
    assert sum(replays == 2 for replays, _ in full) > 0.85 * len(full)
    assert sum(launches < 40 for _, launches in full) > 0.7 * len(full)


@pytest.mark.parametrize("dtype", device_cost.BUDGETS)
@pytest.mark.parametrize(("family", "most"), [("gptj", 12), ("qwen2", 12), ("marian", 15)])
def test_a_layer_is_few_kernels(family, most, dtype):
    assert 6 < device_cost.kernels_for_a_layer(family, dtype) <= most


def test_a_job_on_mlperfs_lengths_wastes_little():
    job = device_cost.mlperf_job("bfloat16", 40, budget=16 * 2**30)
    assert 0 < job["other bytes"] <= 0.15
    assert 0.85 <= job["held in use"] <= 1
    assert job["graphs"] > job["discarded"] == 0
