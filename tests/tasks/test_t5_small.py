"""A real model, end to end."""

import json

import pytest
import sacrebleu
import transformers

import beamkit
from tests.support import commands
from tests.support.tokenizers import SAMPLES

MODEL = "google-t5/t5-small"


def test_the_command_equals_transformers_and_scores_as_sacrebleu(tmp_path):
    texts, references = (
        (SAMPLES / f"news.{side}").read_text().splitlines()[:5] for side in ("en", "de")
    )
    texts[-1] = "Mr Özdemir paid $90 for 50% of it. He left."
    result = commands.beamkit(
        *("translate", commands.write_lines(tmp_path / "a.en", texts), *commands.EN_DE),
        *("--model", MODEL, "--no-split", "--beam-width", 4, "--early-stopping"),
        *("--max-tokens", 200, "--reference", commands.write_lines(tmp_path / "a.de", references)),
        *("--stats", tmp_path / "stats.json"),
    )
    tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL)
    prompts = [f"translate English to German: {text}" for text in texts]
    ids = transformers.AutoModelForSeq2SeqLM.from_pretrained(MODEL).generate(
        **tokenizer(prompts, return_tensors="pt", padding=True),
        num_beams=4,
        early_stopping=True,
        max_new_tokens=200,
    )
    expected = tokenizer.batch_decode(ids, skip_special_tokens=True)
    assert result.stdout.splitlines() == expected
    scores = json.loads((tmp_path / "stats.json").read_text())["scores"]
    for score, metric in zip(scores, (sacrebleu.BLEU(), sacrebleu.CHRF()), strict=True):
        own = metric.corpus_score(expected, [references])
        assert score["score"] == pytest.approx(own.score) and own.score > 20
        assert f"{own.name} = {own.score:.2f}  {metric.get_signature()}" in result.stderr


def test_translation_loses_nothing():
    expected = {
        "Gate 4 is shut. Take bus 17. Call 902.": ["4", "geschlossen", "17", "902"],
        "Pay <b>{amount}</b> by %s.": ["<b>{amount}</b>", "%s."],
        "鸡 costs ₹5 🙂": ["鸡 ", " ₹5 🙂"],
        'Click <a href="https://a.org/?b=1">here</a> now.': [
            '<a href="https://a.org/?b=1">hier</a>'
        ],
        "The museum is closed, and the train is late.": ["Kunsthalle ist geschlossen", "Eisenbahn"],
        "Please open the dashboard.": ["Änderungstafel"],
    }
    glossary = {"museum": "Kunsthalle", "train": "Eisenbahn", "dashboard": "Änderungstafel"}
    rows = [*expected, "Changes are welcome."]
    *kept, lossy = beamkit.translate(rows, "en", "de", model=MODEL, glossary=glossary)
    for row in kept:
        assert all(part in row["prediction"] for part in expected[row["text"]]), row["prediction"]
        assert row["flags"] == []
    # The model itself writes its unknown token for the Ä of Änderungen.
    assert lossy["flags"] == ["lost_characters"]
