"""Models that decode together, against an enumeration of every text."""

import itertools

import pytest
import torch

import beamkit
from beamkit import BeamParams, Request
from beamkit.errors import UnsupportedError, UsageError
from tests.support import tokenizers
from tests.support.models import tiny_model
from tests.support.parity import assert_same_results, next_logprobs, random_cases

EOS, WORDS, LONGEST = 2, 5, 3


def mean_logprobs(models, prompt, generated):
    probabilities = [next_logprobs(model, prompt, generated)[-1].exp() for model in models]
    return torch.stack(probabilities).mean(0).log().tolist()


def every_text(models, prompt):
    """With its log-probability, likeliest first."""
    live, finished = {(): 0.0}, {}
    for _ in range(LONGEST):
        longer = {
            (*text, token): total + logprob
            for text, total in live.items()
            for token, logprob in enumerate(mean_logprobs(models, prompt, text))
        }
        finished |= {text: total for text, total in longer.items() if text[-1] == EOS}
        live = {text: total for text, total in longer.items() if text[-1] != EOS}
    return sorted((finished | live).items(), key=lambda item: -item[1])


@pytest.mark.parametrize(
    "members",
    [
        {"llama": {}, "gpt2": {}, "gemma2": {"num_key_value_heads": 1}},
        {"bart": {"forced_eos_token_id": None}, "t5": {"decoder_start_token_id": 2}},
    ],
)
def test_an_ensemble_equals_brute_force(members, tmp_path, with_and_without_kernels):
    models = [tiny_model(one, tmp_path / one, vocab_size=WORDS, **members[one]) for one in members]
    first, *others = (tmp_path / family for family in members)
    engine = beamkit.load(first, ensemble=others)
    # A beam this wide drops nothing.
    params = BeamParams(beam_width=WORDS**LONGEST, n_best=20, max_tokens=LONGEST, length_penalty=0)
    prompts = [[3, 4, 0, 3, 3, 4, 4, 0], [3, 4, 0, 3, 4]]
    for result in engine.run(Request(at, one, params, 4) for at, one in enumerate(prompts)):
        texts, totals = zip(*every_text(models, prompts[result.id])[:20], strict=True)
        assert tuple(tuple(one.token_ids) for one in result.hypotheses) == texts
        assert [one.score for one in result.hypotheses] == pytest.approx(totals, abs=1e-4)
        scored = engine.score([prompts[result.id]] * len(texts), texts)
        assert [one.hypotheses[0].logprob for one in scored] == pytest.approx(totals, abs=1e-4)


@pytest.mark.parametrize("family", ["marian", "qwen2-window"])
def test_a_model_with_itself_equals_the_model(family, tmp_path):
    cases = list(zip(*random_cases(tiny_model(family, tmp_path), 5, 30), strict=True))
    twice = beamkit.load(tmp_path, ensemble=tmp_path, max_rows=16)
    assert_same_results(twice.beam_search(*cases), beamkit.load(tmp_path).beam_search(*cases))


def test_a_padded_vocabulary_and_a_shorter_context_give_way(chat_model, tmp_path):
    size = chat_model[1].config.vocab_size
    tiny_model("gpt2", tmp_path, tokenizers.byte_level(), vocab_size=size + 50, n_positions=20)
    for first, other in itertools.permutations([chat_model[0], tmp_path]):
        rows = beamkit.generate(["A", "a " * 30], model=first, ensemble=[other], regex="[a-z]{9}")
        assert len(rows["prediction"][0]) == 9
        assert "takes 19" in rows["error"][1]


def test_what_cannot_be_an_ensemble_is_refused(chat_model, marian_model, tmp_path):
    tiny_model("llama", tmp_path, tokenizers.byte_level(size=370))
    with pytest.raises(UnsupportedError, match="their vocabularies differ"):
        beamkit.load(chat_model[0], ensemble=[tmp_path])
    with pytest.raises(UnsupportedError, match="only one of them has an encoder"):
        beamkit.load(chat_model[0], ensemble=[marian_model[0]])
    with pytest.raises(UsageError, match="the embedded engine's, not vllm's"):
        beamkit.load(chat_model[0], "vllm", ensemble=[tmp_path])
