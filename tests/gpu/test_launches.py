"""What the host launches for a step, at real sizes on the meta device."""

import contextlib
import random
from unittest import mock

import pytest
import torch

from beamkit import BeamParams, Request
from beamkit.backends.reference.batch import RunningBatch
from beamkit.engines.embedded import graphs
from beamkit.engines.embedded.admission import ticket_for
from tests.support.meta_gpu import MetaGpu, meta_engine, real_config

PARAMS = BeamParams(beam_width=4, max_tokens=64, ignore_eos=True)
BUDGET = 40 * 2**30


def batch_of(engine, requests, prefixes=0, params=PARAMS):
    rng, batch = random.Random(0), engine.new_batch()
    heads = [rng.choices(range(3, 999), k=rng.randint(200, 400)) for _ in range(prefixes)] or [[]]
    for index in range(requests):
        head, rest = heads[index % len(heads)], rng.choices(range(3, 999), k=rng.randint(8, 60))
        batch.add(ticket_for(engine.info, Request(index, head + rest, params, len(head))))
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
    assert one == twenty
    prefill, eager, *_, replayed = twenty
    assert eager["_beam_attention"] == 2 * 28  # each layer's prefixes, and the rest
    assert replayed["graph"] == 2  # the forward pass, and the choice of beams
    assert replayed.total() < 20 < 500 < eager.total() < prefill.total()
    assert waits == 1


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
    assert one["_beam_attention"]
    assert waits == 1  # for the step's transition, and never for the encoder
    assert gpu.cudnn_attention == ({False} if family in ("marian", "t5") else set())


def test_nearly_every_step_of_a_job_is_replayed(monkeypatch):
    rng, steps, step = random.Random(0), [], RunningBatch.step

    def watched(batch):
        with gpu.counted() as launches:
            finished = step(batch)
        steps.append((len(batch.running), launches["graph"], launches.total()))
        return finished

    monkeypatch.setattr(RunningBatch, "step", watched)
    prompts = [rng.choices(range(3, 999), k=rng.randint(8, 60)) for _ in range(640)]
    params = [BeamParams(max_tokens=len(prompt), ignore_eos=True) for prompt in prompts]
    with MetaGpu(monkeypatch) as gpu:
        engine = meta_engine(real_config("marian"), memory_budget=BUDGET, max_rows=256)
        assert not any(result.error for result in engine.beam_search(prompts, params))
    full = [(replays, launches) for running, replays, launches in steps if running > 32]
    assert sum(replays == 2 for replays, _ in full) > 0.85 * len(full)
    assert sum(launches < 40 for _, launches in full) > 0.7 * len(full)


def test_all_graphs_are_captured_on_one_stream(monkeypatch):
    streams = []

    def capture(graph, pool, stream, mode):
        streams.append(stream)
        return contextlib.nullcontext()

    monkeypatch.setattr(graphs.torch, "cuda", cuda := mock.MagicMock(graph=capture))
    cuda.Stream.side_effect = lambda device: object()
    for _ in range(2):
        record = graphs.recorder_for(torch.device("cuda", 99))
        record(list), record(list)
    assert len(streams) == 4
    assert len(set(streams)) == 1
