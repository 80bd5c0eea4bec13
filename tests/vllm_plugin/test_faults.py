"""Preemption, aborts and plain requests, in a KV pool that is too small for them all."""

import random
from collections import Counter

import pytest
from vllm import SamplingParams

from beamkit import BeamParams, Request
from beamkit.engines.base import hypothesis
from beamkit.engines.vllm import wire
from beamkit.engines.vllm.inputs import engine_input, sampling_params
from beamkit.models.settings import resolve
from beamkit.types import Result
from beamkit.vllm_plugin.groups import Group
from tests.support import real_vllm
from tests.support.models import tiny_model
from tests.support.parity import assert_same, reference
from tests.support.tokenizers import byte_level

pytestmark = pytest.mark.v2
PLAIN = SamplingParams(temperature=0, max_tokens=12, logprobs=0, ignore_eos=True)
TIGHT = {"max_model_len": 128, "max_num_seqs": 24, "max_num_batched_tokens": 128}


@pytest.fixture(scope="module", params=["llama", "bart"])
def tight(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    tokenizer = byte_level(bracketed=request.param == "bart")
    model = tiny_model(request.param, folder, tokenizer, max_position_embeddings=128)
    with real_vllm.engine(folder, num_gpu_blocks_override=20, **TIGHT) as engine:
        yield engine, model


def logprobs(output):
    (one,) = output.outputs
    return {(at, t): one.logprobs[at][t].logprob for at, t in enumerate(one.token_ids)}


def drive(engine, rng, searches, plain, aborted):
    """Submit all, abort the named ones at random steps, and return the others' outputs."""
    core, outputs = engine.llm.llm_engine, {}
    work = [(name, engine_input(engine.info, j), sampling_params(j.spec)) for name, j in searches]
    work += [(name, {"type": "token", "prompt_token_ids": ids}, PLAIN) for name, ids in plain]
    rng.shuffle(work)
    for request in work:
        core.add_request(*request)
    while core.has_unfinished_requests():
        outputs |= {output.request_id: output for output in core.step() if output.finished}
        running = [r.request_id.rsplit("-", 1)[0] for r in real_vllm.scheduler(engine).running]
        for name in aborted:
            if rng.random() < (0.06 if name in running else 0.002):
                core.abort_request([name])
    return outputs


def test_preemption_and_aborts_change_no_result_and_leak_no_block(tight, monkeypatch):
    (engine, model), rng, restarts = tight, random.Random(0), Counter()
    restart = Group.restart
    monkeypatch.setattr(Group, "restart", lambda g: restarts.update(g.rows[:1]) or restart(g))
    cases = {}
    for index in range(8 if real_vllm.ON_V2 else 24):
        width = rng.choice([2, 3, 5])
        params = BeamParams(beam_width=width, n_best=width, max_tokens=44, min_tokens=36)
        cases[f"beam{index}"] = (
            rng.choices(range(3, 380), k=rng.choice([7, 31, 32, 33, 60])),
            params,
        )
    jobs = {name: resolve(engine.info, *case) for name, case in cases.items()}
    decoder_only = not engine.info.is_encoder_decoder
    plain = {f"plain-{name}": cases[name][0] for name in list(cases)[: 4 * decoder_only]}
    aborted = list(cases)[::3]

    outputs = drive(engine, rng, jobs.items(), plain.items(), aborted)

    assert restarts
    assert set(aborted) - set(outputs)
    assert set(cases) - set(outputs) <= set(aborted)
    later = {}
    for name in set(cases) & set(outputs):
        paths = wire.decode_answer(outputs[name])
        found = [hypothesis(engine.info, jobs[name].spec, path) for path in paths]
        assert_same(Result(0, found), reference(model, *cases[name]))
        later[f"after-{name}"] = cases[name][0] + found[0].token_ids
    real_vllm.assert_nothing_held(engine)
    if decoder_only:
        assert_plain_unharmed(engine, rng, plain, later, outputs)


def assert_plain_unharmed(engine, rng, beside, later, outputs):
    outputs |= drive(engine, rng, (), later.items(), ())
    prompts = beside | later
    llm = real_vllm.stock(engine.info.name, enable_prefix_caching=False, **TIGHT)
    wanted = llm.generate([{"prompt_token_ids": ids} for ids in prompts.values()], PLAIN)
    for name, expected in zip(prompts, wanted, strict=True):
        # A product's last bits depend on how many rows it has, with or without the plugin.
        assert logprobs(outputs[name]) == pytest.approx(logprobs(expected), abs=2e-5)


def test_generated_blocks_stay_out_of_the_prefix_cache(tight):
    engine, _ = tight
    engine.llm.reset_prefix_cache()
    engine.beam_search([[9] * 40], BeamParams(beam_width=2, max_tokens=30, ignore_eos=True))
    real_vllm.assert_nothing_held(engine)
    blocks = real_vllm.scheduler(engine).kv_cache_manager.block_pool.blocks
    cached = sum(block.block_hash is not None for block in blocks)
    assert cached == (0 if engine.info.is_encoder_decoder else 40 // 32)


def test_a_group_that_can_never_fit_fails_alone(tight):
    engine, model = tight
    small = BeamParams(beam_width=2, n_best=2, max_tokens=3)
    params = [BeamParams(beam_width=24, max_tokens=3), BeamParams(beam_width=25), small]
    crowded, wide, fine = engine.beam_search([[5, 6]] * 3, params)
    assert "do not fit in vLLM's KV cache" in crowded.error
    assert "max_num_seqs" in wide.error
    assert_same(fine, reference(model, [5, 6], small))
    real_vllm.assert_nothing_held(engine)


def test_leaving_a_run_midway_aborts_what_is_left(tight):
    engine, _ = tight
    lengths = [2, 50, 50, 50]
    results = engine.run(
        Request(n, [5, 6], BeamParams(beam_width=2, max_tokens=n, ignore_eos=True)) for n in lengths
    )
    assert next(results).id == 2
    results.close()
    assert not real_vllm.scheduler(engine).groups
    real_vllm.assert_nothing_held(engine)
