"""The GPU's back end against transformers: pages, graphs, and steps that overlap.

Without a GPU each kernel's reference stands in for it, and graphs are tapes.
"""

import dataclasses
import random

import pytest
import torch

import beamkit
from beamkit import BeamParams, Constraints, DiverseGroups, Request, Sampling
from beamkit.backends.cuda import batch, graphs, slots
from beamkit.backends.cuda.backend import CudaBackend
from beamkit.backends.cuda.workspace import Workspace
from beamkit.constraints.grammar import Grammar
from beamkit.errors import UnsupportedError
from beamkit.kernels.fp8 import has_fp8
from beamkit.search.transition import Transition
from tests.support.checkers import constrained_cases
from tests.support.graphs import TapedGraphs, references_as_kernels
from tests.support.models import FAMILIES, tiny_model
from tests.support.parity import (
    SHORT,
    assert_as_transformers,
    assert_parity,
    assert_same,
    assert_same_results,
    behind_prefixes,
    direct_logprobs,
    random_cases,
    reference,
)
from tests.support.scoring import assert_true_scores, random_requests

pytestmark = pytest.mark.filterwarnings("error:CUDA graphs are off", "error:The .* kernel failed")
DEVICE = torch.device("cuda:0" if torch.cuda.is_available() else "cpu")


@pytest.fixture
def load(monkeypatch):
    def on_the_gpu(folder, **options):
        if DEVICE.type == "cpu" and not on_the_gpu.tapes:
            references_as_kernels(monkeypatch)
            on_the_gpu.tapes = TapedGraphs(monkeypatch)
        engine = beamkit.load(folder, "embedded", device=DEVICE, **{"dtype": "float32"} | options)
        assert isinstance(engine.backend, CudaBackend)
        return engine

    on_the_gpu.tapes = None
    return on_the_gpu


def of_one_width(model, seed, count):
    """So that they share a batch, and end and enter at different steps."""
    same = {"beam_width": 3, "n_best": 3, "repetition_penalty": None, "eos_token_ids": None}
    cases = random_cases(model, seed, count)
    return [(one, dataclasses.replace(params, prefix=(), **same)) for one, params in cases]


def assert_all_pages_are_back(engine):
    pages = engine.backend.spare.pages
    assert pages.available == pages.count


@pytest.mark.parametrize("family", [*FAMILIES, "gemma2", "phi3", "qwen3-moe"])
def test_whole_nbest_list_equals_transformers(family, tmp_path, load):
    model = tiny_model(family, tmp_path)
    engine = load(tmp_path, max_rows=16)
    assert_parity(engine, model, random_cases(model, family, 6) + of_one_width(model, family, 10))
    assert_all_pages_are_back(engine)


@pytest.mark.parametrize("family", ["t5", "marian", "qwen2-window"])
def test_most_steps_are_replayed(family, tmp_path, load, monkeypatch):
    generation = {"bad_words_ids": [[1]], "renormalize_logits": True}
    model = tiny_model(family, tmp_path, generation=generation)
    eager, upload_all = [], graphs.upload_all
    monkeypatch.setattr(graphs, "upload_all", lambda *given: eager.append(1) or upload_all(*given))
    params = [dataclasses.replace(SHORT, max_tokens=9 + at % 13) for at in range(24)]
    requests = [
        dataclasses.replace(one, params=own)
        for one, own in zip(behind_prefixes(24, 2), params, strict=True)
    ]
    assert_as_transformers(list(load(tmp_path, max_rows=12).run(requests)), requests, model)
    assert 0 < len(eager) < 24  # of about 200 forward passes and choices


def test_a_graph_that_replays_wrongly_is_not_used(chat_model, load, monkeypatch):
    engine = load(chat_model[0])
    monkeypatch.setattr(graphs, "recorder_for", lambda *_: lambda work: lambda: -work())
    with pytest.warns(UserWarning, match="CUDA graphs are off"):
        assert_parity(engine, chat_model[1], of_one_width(chat_model[1], 4, 6))


@pytest.mark.parametrize("family", ["llama", "qwen2-window"])
def test_prefixes_that_come_and_go_in_little_memory(family, tmp_path, load):
    """A pass takes about thirty tokens, so most prompts and prefixes are cut into several."""
    model, requests = tiny_model(family, tmp_path), behind_prefixes(30, 12)
    engine = load(tmp_path, memory_budget="1500KB", max_rows=12)
    assert engine.budget.pass_tokens < 40
    arrivals = [one for request in requests for one in (request, None)]
    assert_as_transformers(list(engine.run(arrivals)), requests, model)
    assert_all_pages_are_back(engine)


@pytest.mark.parametrize("family", ["llama", "bart"])
def test_a_request_that_gives_its_pages_up_starts_again(family, tmp_path, load, monkeypatch):
    model, evicted, take = tiny_model(family, tmp_path), [], batch.CudaBatch.evicted
    engine, layout_for = load(tmp_path), CudaBackend.layout_for
    monkeypatch.setattr(CudaBackend, "layout_for", lambda *a: layout_for(*a)._replace(pages=9))
    monkeypatch.setattr(batch.CudaBatch, "evicted", lambda b: evicted.extend(t := take(b)) or t)
    for module in (batch, slots):
        monkeypatch.setattr(module, "EXPECTED_PER_BEAM", 1)
    params = BeamParams(beam_width=3, n_best=3, max_tokens=50, ignore_eos=True)
    assert_parity(engine, model, [([5 + at] * (1 + 2 * at), params) for at in range(7)])
    assert evicted
    assert_all_pages_are_back(engine)


def test_a_request_that_fails_in_flight_spares_those_that_take_its_slot_and_pages(tmp_path, load):
    model = tiny_model("llama", tmp_path)
    model.model.embed_tokens.weight.data[9] = torch.nan
    model.save_pretrained(tmp_path)
    rng, requests = random.Random(0), []
    for at in range(24):
        # Every third meets the token that makes NaN: in its prompt, or after some steps.
        prompt = rng.choices(range(10, 70), k=rng.randint(1, 40)) + [9, 5] * (at % 6 == 0)
        own = {"prefix": [11] * (at // 6) + [9]} if at % 6 == 3 else {"token_bias": {9: -torch.inf}}
        params = dataclasses.replace(SHORT, max_tokens=rng.randint(6, 14), **own)
        requests += [Request(at, prompt, params), *[None] * rng.randrange(3)]
    engine, by_id = load(tmp_path, max_rows=9), {one.id: one for one in requests if one}
    for result in engine.run(requests):
        request = by_id.pop(result.id)
        if result.id % 3:
            assert_same(result, reference(model, request.prompt, request.params))
        else:
            assert "NaN" in result.error
    assert not by_id
    assert_all_pages_are_back(engine)


@pytest.mark.parametrize("banned", [(), ("train", "a")])
def test_no_step_waits_for_its_own_result(banned, chat_model, load, monkeypatch):
    """A mask needs the last step's tokens, but not before the next forward pass is under way."""
    engine, passes, made_in, waits = load(chat_model[0], max_rows=8), [], {}, []
    forward, start, read = Workspace._forward, Transition.__init__, Transition.read

    def made(transition, *arguments):
        made_in[transition] = len(passes)
        start(transition, *arguments)

    def waited_for(transition):
        if transition in made_in:
            waits.append((made_in.pop(transition), len(passes)))
        return read(transition)

    monkeypatch.setattr(Workspace, "_forward", lambda *given: passes.append(1) or forward(*given))
    monkeypatch.setattr(Transition, "__init__", made)
    monkeypatch.setattr(Transition, "read", waited_for)
    rules = {"beam_width": 2, "constraints": Constraints(banned_words=banned)}
    params = [BeamParams(max_tokens=40 + 7 * at, **rules) for at in range(11)]
    assert not any(result.error for result in engine.beam_search(["Hello"] * 11, params))
    assert len(waits) > 30
    # But for a step after which no request has a token left to take.
    assert sum(launched == own for own, launched in waits) <= 1


def test_a_grammar_is_asked_about_the_best_tokens_only(chat_model, load, monkeypatch):
    params = BeamParams(max_tokens=24, n_best=4, constraints=Constraints(regex="[^e]{20,40}"))
    expected = beamkit.load(chat_model[0], device="cpu").beam_search(["A", "Der Zug"], params)
    monkeypatch.delattr(Grammar, "allowed")
    assert_same_results(load(chat_model[0]).beam_search(["A", "Der Zug"], params), expected)
    assert all(result.hypotheses for result in expected)


def test_strategies_and_constraints_give_what_a_cpu_gives(chat_model, load):
    strategies = DiverseGroups(groups=2), Sampling(top_p=0.9), None
    cases = list(constrained_cases(3, 20, most=10)) + [
        ("Gate", BeamParams(beam_width=4, n_best=2, max_tokens=8, strategy=one))
        for one in strategies
    ]
    expected = beamkit.load(chat_model[0], device="cpu").beam_search(*zip(*cases, strict=True))
    assert_same_results(load(chat_model[0]).beam_search(*zip(*cases, strict=True)), expected)


@pytest.mark.parametrize("family", ["t5", "bart", "llama", "qwen2-window"])
def test_scores_equal_transformers(family, tmp_path, load):
    model = tiny_model(family, tmp_path)
    model.set_attn_implementation("eager")
    assert_true_scores(load(tmp_path, memory_budget="2MB"), model, random_requests(family))


@pytest.mark.parametrize("members", [("llama", "gpt2"), ("bart", "marian")])
def test_an_ensemble_gives_what_a_cpu_gives(members, tmp_path, load):
    model, _ = (tiny_model(family, tmp_path / family) for family in members)
    first, second = (tmp_path / family for family in members)
    cases = list(zip(*of_one_width(model, 5, 8), strict=True))
    expected = beamkit.load(first, device="cpu", ensemble=second).beam_search(*cases)
    assert_same_results(load(first, ensemble=second, max_rows=12).beam_search(*cases), expected)


def test_two_runs_on_one_engine_may_take_turns(chat_model, load):
    engine, model = load(chat_model[0], memory_budget="3MB", max_rows=12), chat_model[1]
    runs = [behind_prefixes(10, 4, seed=seed) for seed in (1, 2)]
    results = zip(*zip(*map(engine.run, runs), strict=True), strict=True)
    for found, requests in zip(results, runs, strict=True):
        assert_as_transformers(found, requests, model)


def test_running_out_of_memory_shrinks_the_batch_and_loses_nothing(chat_model, load, monkeypatch):
    launch = Workspace.launch

    def greedy_for_memory(space, running):
        torch.empty(2**60 if len(running) > 2 else 1, dtype=torch.uint8, device=DEVICE)
        return launch(space, running)

    monkeypatch.setattr(Workspace, "launch", greedy_for_memory)
    with pytest.warns(UserWarning, match="Out of memory"):
        assert_parity(load(chat_model[0]), chat_model[1], of_one_width(chat_model[1], 7, 9))


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "fp8"])
@pytest.mark.parametrize("family", ["t5", "marian", "qwen3", "gptj", "gemma2"])
def test_a_narrow_type_stays_near_transformers(family, dtype, tmp_path, load):
    model, requests = tiny_model(family, tmp_path), behind_prefixes(6, 1)
    if dtype == "fp8" and not has_fp8(DEVICE):
        with pytest.raises(UnsupportedError, match="GPU that has FP8"):
            load(tmp_path, dtype=dtype)
        return
    errors = []
    for result in load(tmp_path, dtype=dtype).run(requests):
        best = result.hypotheses[0]
        expected = direct_logprobs(model, requests[result.id].prompt, best.token_ids)
        pairs = zip(best.token_logprobs, expected, strict=True)
        errors += [abs(found - exact) for found, exact in pairs if found]  # 0 is a forced EOS's
    assert 0 < sum(errors) / len(errors) < {"float16": 0.01, "bfloat16": 0.06, "fp8": 0.3}[dtype]


@pytest.mark.parametrize(
    ("options", "message"),
    [({"device": "cpu"}, "GPU that has FP8"), ({"engine": "vllm"}, "embedded")],
)
def test_fp8_is_refused_where_it_cannot_run(chat_model, options, message):
    with pytest.raises(beamkit.BeamkitError, match=message):
        beamkit.load(chat_model[0], dtype="fp8", **options)
