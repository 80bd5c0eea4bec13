"""A trained model, where a random one would not show the point."""

import pytest
import torch
from transformers import AutoModelForCausalLM

import beamkit
from beamkit import BeamParams, Constraints
from tests.support.parity import assert_parity, direct_logprobs

NAME = "HuggingFaceTB/SmolLM2-135M-Instruct"


@pytest.fixture(scope="module")
def smol():
    model = AutoModelForCausalLM.from_pretrained(NAME, dtype=torch.float32)
    return beamkit.load(NAME, "embedded", dtype="float32"), model


def test_the_nbest_list_equals_transformers(smol):
    engine, model = smol
    params = BeamParams(beam_width=4, n_best=4, max_tokens=10)
    prompts = ["The capital of France is", "def add(a, b):"]
    assert_parity(engine, model, [(engine.info.encode(prompt), params) for prompt in prompts])


def test_a_beam_sees_past_the_first_token_that_misleads_greedy_decoding(smol):
    """The model wants to write "Navy", and only the wrong choice begins like it."""
    engine, model = smol
    prompt = engine.info.encode(
        "Navy blue is Azul in Spanish.\nColour:Navy blue\nColour:Navy blue\nColour:"
    )
    choices, eos = ["Azul", "Naranja"], engine.info.encode("\n")
    direct = {
        choice: sum(direct_logprobs(model, prompt, engine.info.encode(choice) + eos))
        for choice in choices
    }
    settings = {"length_penalty": 0, "eos_token_ids": eos, "constraints": Constraints(choices)}
    greedy, beam = engine.beam_search(
        [prompt] * 2, [BeamParams(beam_width=k, n_best=k, **settings) for k in (1, 2)]
    )
    assert [one.text for one in greedy.hypotheses] == ["Naranja"]
    assert [one.text for one in beam.hypotheses] == ["Azul", "Naranja"]
    assert {one.text: one.score for one in beam.hypotheses} == pytest.approx(direct, abs=1e-3)
