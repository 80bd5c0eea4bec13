"""How each family is told its languages, against transformers used as its model cards say."""

import pytest
import torch

import beamkit
from beamkit.errors import UnsupportedError
from tests.support import tokenizers
from tests.support.models import tiny_model

TEXT = "The museum will stay closed"
PARAMS = beamkit.BeamParams(beam_width=3, n_best=3, max_tokens=6)
T5_TASKS = {"translation_en_to_de": {"prefix": "translate English to German: "}}


def assert_as_transformers(folder, model, prompt, **settings):
    with torch.no_grad():
        expected = model.generate(
            torch.tensor([prompt]),
            num_beams=3,
            max_new_tokens=6,
            output_scores=True,
            return_dict_in_generate=True,
            **settings,
        )
    (row,) = beamkit.translate([TEXT], "English", "de-DE", model=folder, params=PARAMS)
    start = 1 if model.config.is_encoder_decoder else len(prompt)
    assert row["nbest"][0]["token_ids"] == expected.sequences[0, start:].tolist()
    assert row["nbest"][0]["score"] == pytest.approx(expected.sequences_scores.item(), abs=1e-4)


@pytest.mark.parametrize(
    ("family", "kind", "source", "target", "setting"),
    [
        ("mbart", "mbart", "en_XX", "de_DE", "decoder_start_token_id"),
        ("mbart", "mbart50", "en_XX", "de_DE", "forced_bos_token_id"),
        ("m2m100", "m2m100", "en", "__de__", "forced_bos_token_id"),
        ("m2m100", "nllb", "eng_Latn", "deu_Latn", "forced_bos_token_id"),
    ],
)
def test_language_codes(tmp_path, family, kind, source, target, setting):
    tokenizer = getattr(tokenizers, kind)(tmp_path / "pieces")
    tokenizer.src_lang = source.replace("en_XX", "fr_XX").replace("eng", "fra").replace("en", "fr")
    size = max(tokenizer.convert_tokens_to_ids(target) + 200, len(tokenizer))
    model = tiny_model(family, tmp_path / "m", tokenizer, vocab_size=size)
    tokenizer.src_lang = source
    opening = {setting: tokenizer.convert_tokens_to_ids(target)}
    assert_as_transformers(tmp_path / "m", model, tokenizer(TEXT).input_ids, **opening)
    with pytest.raises(UnsupportedError, match="does not translate into Klingon"):
        beamkit.translate([TEXT], "en", "tlh", model=tmp_path / "m")


@pytest.mark.parametrize(("tags", "prefix"), [((), ""), (("nld", "deu"), ">>deu<< ")])
def test_marian(tmp_path, tags, prefix):
    tokenizer = tokenizers.marian(tmp_path / "pieces", target="gem" if tags else "de", tags=tags)
    model = tiny_model("marian", tmp_path / "m", tokenizer)
    assert_as_transformers(tmp_path / "m", model, tokenizer(prefix + TEXT).input_ids)
    for source, target, message in (("fr", "de", "from French"), ("en", "fr", "into French")):
        with pytest.raises(UnsupportedError, match=message):
            beamkit.translate([TEXT], source, target, model=tmp_path / "m")


def test_t5(tmp_path):
    tokenizer = tokenizers.byte_level(chat=False)
    model = tiny_model("t5", tmp_path, tokenizer, task_specific_params=T5_TASKS)
    prompt = tokenizer(f"translate English to German: {TEXT}").input_ids
    assert_as_transformers(tmp_path, model, prompt)
    with pytest.raises(UnsupportedError, match="German to English, only en-de"):
        beamkit.translate([TEXT], "de", "en", model=tmp_path)


def test_an_instruction_model_is_asked(chat_model):
    prompt = (
        "<s>user: Translate the following text from English to German. Reply with the "
        f"translation only.\n\n{TEXT}</s><s>assistant:"
    )
    assert_as_transformers(*chat_model, tokenizers.byte_level()(prompt).input_ids)


def test_a_base_model_needs_a_template(tmp_path):
    tiny_model("gpt2", tmp_path, tokenizers.byte_level(chat=False))
    with pytest.raises(UnsupportedError, match="template="):
        beamkit.translate([TEXT], "en", "de", model=tmp_path)
    engine, template = beamkit.load(tmp_path), "{text} in {target}:"
    (row,) = beamkit.translate(TEXT, "en", "de", model=engine, params=PARAMS, template=template)
    (result,) = engine.beam_search(f"{TEXT} in German:", PARAMS)
    assert row["nbest"][0]["token_ids"] == result.hypotheses[0].token_ids
