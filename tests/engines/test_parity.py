"""The embedded engine against `transformers.generate`."""

import pytest

import beamkit
from beamkit import BeamParams, Request
from beamkit.errors import ModelError
from tests.support.models import FAMILIES, save_adapter, tiny_model
from tests.support.parity import (
    assert_parity,
    assert_same,
    assert_same_results,
    random_cases,
    reference,
)


@pytest.mark.parametrize("family", FAMILIES)
def test_whole_nbest_list_equals_transformers(family, tmp_path, monkeypatch):
    model = tiny_model(family, tmp_path)
    # Sixteen rows hold about four requests, so the batch refills all along.
    engine = beamkit.load(tmp_path, "embedded", max_rows=16)
    results = assert_parity(engine, model, cases := random_cases(model, family, 60))
    reasons = {one.finish_reason for result in results for one in result.hypotheses}
    assert reasons == {"stop", "length"}
    monkeypatch.setenv("BEAMKIT_KERNELS", "off")
    engine = beamkit.load(tmp_path, "embedded", max_rows=16)
    assert_same_results(engine.beam_search(*zip(*cases, strict=True)), results)


@pytest.mark.parametrize(
    "generation",
    [
        {"forced_bos_token_id": 0, "min_length": 5, "no_repeat_ngram_size": 2, "max_length": 9},
        {"bad_words_ids": [[1], [2]], "renormalize_logits": True, "max_new_tokens": 7},
        {"suppress_tokens": [5, 6], "repetition_penalty": 1.4, "max_length": 12},
        {"length_penalty": 2.0, "early_stopping": True, "num_beams": 3, "max_length": 15},
    ],
)
def test_options_not_given_come_from_the_generation_config(
    generation, tmp_path, with_and_without_kernels
):
    model = tiny_model("bart", tmp_path, generation={"num_beams": 5, **generation})
    cases = [(prompt, BeamParams(n_best=3)) for prompt, _ in random_cases(model, 1, 6)]
    assert_parity(beamkit.load(tmp_path), model, cases)


def test_banned_sequences_of_a_generation_config(tmp_path):
    free = tiny_model("llama", tmp_path / "free")
    params = BeamParams(beam_width=3, n_best=3, max_tokens=8)
    tokens = reference(free, [5, 6, 7], params)[0][0]
    generation = {"bad_words_ids": [tokens[1:4], [7, tokens[0]], tokens[4:6]]}
    model = tiny_model("llama", tmp_path / "banned", generation=generation)
    (result,) = assert_parity(beamkit.load(tmp_path / "banned"), model, [([5, 6, 7], params)])
    assert result.hypotheses[0].token_ids != tokens


def test_marian_with_a_target_vocabulary_of_its_own(tmp_path):
    model = tiny_model(
        "marian", tmp_path, share_encoder_decoder_embeddings=False, decoder_vocab_size=90
    )
    params = BeamParams(beam_width=3, n_best=3, max_tokens=9, eos_token_ids=[80])
    assert_parity(beamkit.load(tmp_path), model, [([4, 9, 33, 2], params), ([69, 2], params)])


@pytest.mark.parametrize("family", ["llama", "qwen2-window", "gptj"])
def test_a_shared_prefix_is_computed_once_and_changes_nothing(
    family, tmp_path, with_and_without_kernels
):
    model = tiny_model(family, tmp_path)
    engine = beamkit.load(tmp_path, "embedded", max_rows=24)
    heads = [list(range(10, 40)), list(range(60, 45, -1)), []]
    cases = [
        (heads[index % 3], prompt, params)
        for index, (prompt, params) in enumerate(random_cases(model, 3, 18, longest=6))
        if not params.prefix
    ]
    requests = [
        Request(i, head + own, params, len(head)) for i, (head, own, params) in enumerate(cases)
    ]
    for _ in range(2):
        results = sorted(engine.run(requests), key=lambda result: result.id)
        for request, result in zip(requests, results, strict=True):
            assert_same(result, reference(model, request.prompt, request.params))
    assert engine.backend.prefixes.computed == 2


@pytest.mark.parametrize(("family", "targets"), [("llama", ["q_proj", "up_proj"]), ("t5", ["v"])])
def test_lora_equals_peft(family, targets, tmp_path):
    model = tiny_model(family, tmp_path / "base")
    cases = random_cases(model, 2, 8)
    before = [reference(model, *case) for case in cases]
    adapted = save_adapter(model, tmp_path / "lora", targets)
    assert before != [reference(adapted, *case) for case in cases]
    assert_parity(beamkit.load(tmp_path / "base", lora=tmp_path / "lora"), adapted, cases)


def test_an_adapter_for_another_model_is_refused(tmp_path):
    deeper = tiny_model("llama", tmp_path / "deeper", num_hidden_layers=3)
    save_adapter(deeper, tmp_path / "lora", ["q_proj"])
    tiny_model("llama", tmp_path / "base")
    with pytest.raises(ModelError, match=r"does not fit the model, at .*layers\.2"):
        beamkit.load(tmp_path / "base", lora=tmp_path / "lora")
