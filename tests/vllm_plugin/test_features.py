"""Constraints, strategies, LoRA, tensor parallelism and `LLM.beam_search` on real vLLM."""

import contextlib
import inspect
import json
import sqlite3

import pytest
from vllm import LLM
from vllm.lora.request import LoRARequest
from vllm.sampling_params import BeamSearchParams, StructuredOutputsParams

import beamkit
from beamkit import BeamParams, Constraints
from beamkit.errors import UnsupportedError, UsageError
from tests.support import real_vllm
from tests.support.checkers import SCHEMA, assert_satisfied, constrained_cases
from tests.support.models import save_adapter, tiny_model
from tests.support.parity import assert_parity, assert_same_results, random_cases, reference

PROMPTS = ["The museum", "Our train leaves at", "Gate 4"]


@pytest.fixture(scope="module")
def engine(chat_model):
    with real_vllm.engine(chat_model[0]) as loaded:
        yield loaded


@pytest.mark.v2
def test_constraints_and_strategies_in_one_batch_equal_the_embedded_engines(engine, chat_model):
    cases = constrained_cases(0, 14, most=24) if real_vllm.ON_V2 else constrained_cases(0, 40)
    prompts, params = zip(*cases, strict=True)
    results = engine.beam_search(prompts, params)
    assert_same_results(
        results, beamkit.load(chat_model[0], "embedded").beam_search(prompts, params)
    )
    for result, own in zip(results, params, strict=True):
        for one in result.hypotheses:
            assert_satisfied(own.constraints, one)
    real_vllm.assert_nothing_held(engine)


def test_a_long_catalogue_goes_to_the_worker_once_and_is_dropped_after(engine, chat_model):
    wanted = Constraints(choices=[f"item {number}" for number in range(2000)])
    params = BeamParams(beam_width=8, n_best=8, max_tokens=12, constraints=wanted)
    expected = beamkit.load(chat_model[0], "embedded").beam_search(PROMPTS, params)
    assert_same_results(engine.beam_search(PROMPTS, params), expected)
    assert not real_vllm.worker(engine).beams.catalogues


def test_text_to_sql_has_the_embedded_engines_candidates(engine, chat_model, tmp_path):
    with contextlib.closing(sqlite3.connect(tmp_path / "a.sqlite")) as database:
        database.executescript("CREATE TABLE t (a INTEGER); INSERT INTO t VALUES (1);")
    (end,) = engine.info.encode(";")
    params = BeamParams(beam_width=2, max_tokens=24, prefix="SELECT a FROM t", token_bias={end: 9})
    ours, theirs = (
        beamkit.text_to_sql(["Which a?"], tmp_path / "a.sqlite", model=own, params=params)[0]
        for own in (engine, beamkit.load(chat_model[0], "embedded"))
    )
    assert ours["prediction"].startswith("SELECT a FROM t")
    assert [one["text"] for one in ours["nbest"]] == [one["text"] for one in theirs["nbest"]]


def test_blocks_that_no_beam_refers_to_return_while_the_group_runs(engine):
    held = []

    def watch():
        yield beamkit.Request(
            0, [7] * 64, BeamParams(beam_width=8, max_tokens=256, ignore_eos=True)
        )
        while not held or real_vllm.scheduler(engine).groups:
            held.append(real_vllm.used_blocks(engine))
            yield None

    assert len(list(engine.run(watch()))) == 1
    assert 2 + 8 <= max(held) <= (2 + 8 * 8) / 2


def test_llm_beam_search_gives_stock_vllms_beams_in_its_own_types(engine, chat_model):
    params = BeamSearchParams(beam_width=3, max_tokens=6, ignore_eos=True)
    ours = engine.llm.beam_search(PROMPTS, params, concurrency_limit=2)
    theirs = real_vllm.stock(chat_model[0]).beam_search(PROMPTS, params)
    for found, expected in zip(ours, theirs, strict=True):
        assert type(found) is type(expected)
        for one, other in zip(found.sequences, expected.sequences, strict=True):
            assert type(one) is type(other)
            assert (one.tokens, one.text) == (other.tokens, other.text)
            assert one.cum_logprob == pytest.approx(other.cum_logprob, abs=1e-4)
    assert inspect.signature(LLM.beam_search) == inspect.signature(LLM.beam_search.__wrapped__)


def test_llm_beam_search_takes_structured_outputs(engine):
    structure = StructuredOutputsParams(json=SCHEMA)
    params = BeamSearchParams(beam_width=2, max_tokens=40, structured_outputs=structure)
    (output,) = engine.llm.beam_search(["A"], params)
    assert [set(json.loads(one.text[1:])) for one in output.sequences] == [{"ok", "size"}] * 2


def test_llm_beam_search_names_a_bad_argument(engine):
    with pytest.raises(UsageError, match="concurrency_limit"):
        engine.llm.beam_search(PROMPTS, BeamSearchParams(2, 2), concurrency_limit=0)
    with pytest.raises(UsageError, match="max_num_seqs"):
        engine.llm.beam_search(PROMPTS, BeamSearchParams(64, 2))
    real_vllm.assert_nothing_held(engine)


def test_each_prompt_takes_its_own_lora(tmp_path):
    params, prompts = BeamParams(beam_width=3, n_best=3, max_tokens=8), [[5, 6, 7], [9] * 40]
    expected, adapters = [], []
    for number, (prompt, target) in enumerate(zip(prompts, ["q_proj", "up_proj"], strict=True), 1):
        model = tiny_model("llama", tmp_path / "base")
        plain = reference(model, prompt, params)
        adapted = reference(save_adapter(model, tmp_path / target, [target]), prompt, params)
        assert [one[0] for one in plain] != [one[0] for one in adapted]
        expected.append(adapted)
        adapters.append(LoRARequest(target, number + 1, str(tmp_path / target)))
    with real_vllm.engine(tmp_path / "base", lora=tmp_path / "q_proj", max_loras=2) as engine:
        (result,) = engine.beam_search(prompts[:1], params)
        inputs = [{"prompt_token_ids": prompt} for prompt in prompts]
        outputs = engine.llm.beam_search(inputs, BeamSearchParams(3, 8), lora_request=adapters)
    assert [one.token_ids for one in result.hypotheses] == [one[0] for one in expected[0]]
    for prompt, output, wanted in zip(prompts, outputs, expected, strict=True):
        assert [one.tokens for one in output.sequences] == [prompt + one[0] for one in wanted]


def test_tensor_parallel(tmp_path, monkeypatch):
    monkeypatch.setenv("VLLM_ENABLE_V1_MULTIPROCESSING", "1")
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    model = tiny_model("llama", tmp_path)
    with real_vllm.engine(tmp_path, tensor_parallel_size=2) as engine:
        assert_parity(engine, model, random_cases(model, "parallel", 10))


def test_other_encoder_decoders_are_refused_by_name(marian_model):
    with pytest.raises(UnsupportedError, match="'marian'"):
        beamkit.load(marian_model[0], "vllm")
