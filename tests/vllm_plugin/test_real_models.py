"""Trained models end to end."""

import pytest
import torch
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer
from vllm.exceptions import VLLMValidationError
from vllm.sampling_params import BeamSearchParams

import beamkit
from tests.support import real_vllm
from tests.support.tokenizers import SAMPLES

BART = "facebook/bart-large-cnn"
ARTICLE = " ".join((SAMPLES / "news.en").read_text().splitlines())


def test_bart_summarises_as_in_transformers():
    tokenizer, params = AutoTokenizer.from_pretrained(BART), beamkit.BeamParams(max_tokens=24)
    model = AutoModelForSeq2SeqLM.from_pretrained(BART, dtype=torch.float32)
    (expected,) = model.generate(**tokenizer(ARTICLE, return_tensors="pt"), max_new_tokens=24)
    del model
    sizes = {"kv_cache_memory_bytes": 2**29, "max_num_batched_tokens": 1024}
    with real_vllm.engine(BART, **sizes) as engine:
        (row,) = beamkit.summarize([ARTICLE], model=engine, params=params)
        (output,) = engine.llm.beam_search([ARTICLE], BeamSearchParams(4, 24, length_penalty=2.0))
        with pytest.raises(VLLMValidationError, match="1024"):
            engine.llm.beam_search(["word " * 2000], BeamSearchParams(4, 24))
    assert row["prediction"] == tokenizer.decode(expected, skip_special_tokens=True)
    assert output.sequences[0].tokens == expected.tolist()
