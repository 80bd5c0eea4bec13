"""The remote engine against llama.cpp's real server."""

import pytest
from transformers import AutoTokenizer

import beamkit
from beamkit import BeamParams
from beamkit.errors import ModelError
from tests.support import llama_cpp, tokenizers
from tests.support.models import tiny_model
from tests.support.parity import assert_same, reference

pytestmark = pytest.mark.skipif(not llama_cpp.SERVER, reason="llama-server is not installed")


@pytest.fixture(scope="module")
def url(chat_model, tmp_path_factory):
    tokenizer = AutoTokenizer.from_pretrained(chat_model[0])
    with llama_cpp.server(chat_model[1], tokenizer, tmp_path_factory.mktemp("llama")) as at:
        yield at


def test_the_nbest_list_is_that_of_transformers(url, chat_model, monkeypatch):
    """A third of this model's tokens are parts of characters, on which the server stumbles."""
    params = BeamParams(beam_width=4, n_best=4, max_tokens=8, no_repeat_ngram_size=2)
    with beamkit.load(chat_model[0], "remote", base_url=url) as engine:
        monkeypatch.setattr("beamkit.engines.remote.endpoint.ATTEMPTS", 1)
        prompts = list(map(engine.info.encode, ["The museum", "Our train leaves", "Gate 4"]))
        *results, long = engine.beam_search([*prompts, [5] * 600], params)
    for prompt, result in zip(prompts, results, strict=True):
        assert_same(result, reference(chat_model[1], prompt, params))
        assert not result.approximate
    assert "exceeds the available context" in long.error


def test_a_gguf_of_another_model_is_refused(url, tmp_path):
    tiny_model("llama", tmp_path, tokenizers.nllb(tmp_path / "pieces"))
    with pytest.raises(ModelError, match="another vocabulary"):
        beamkit.load(tmp_path, "remote", base_url=url)
