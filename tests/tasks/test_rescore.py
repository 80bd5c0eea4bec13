"""`beamkit rescore`, against transformers' forward pass."""

import csv
import json
from pathlib import Path

import pytest
import torch
from transformers import AutoTokenizer

import beamkit as package
from beamkit.errors import DataError, UsageError
from tests.support import tokenizers
from tests.support.commands import EN_DE, beamkit, read_jsonl, write_lines
from tests.support.models import tiny_model
from tests.support.parity import direct_logprobs

SOURCE, TEXTS = "The train is late.", ["Der Zug hat Verspätung.", "Der Zug.", "", "Die Stadt"]


def labels_logprobs(model, tokenizer, source, text):
    pair = tokenizer(source, text_target=text, return_tensors="pt")
    with torch.no_grad():
        return model(**pair).logits[0].log_softmax(1).gather(1, pair["labels"].T)[:, 0].tolist()


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_the_command_ranks_a_list_and_scores_one_text(marian_model):
    rows = [{"en": SOURCE, "de": de} for de in (TEXTS, TEXTS[0], [], None, [TEXTS[0], 7])]
    write_lines("in.jsonl", map(json.dumps, rows))
    options = ("--model", marian_model[0], "--target-column", "de", "-o", "out.jsonl")
    beamkit("rescore", "in.jsonl", *EN_DE, *options, status=3)
    listed, alone, *failed = read_jsonl("out.jsonl")
    tokenizer = AutoTokenizer.from_pretrained(marian_model[0])
    expected = {text: labels_logprobs(marian_model[1], tokenizer, SOURCE, text) for text in TEXTS}
    ranked = sorted(TEXTS, key=lambda text: -sum(expected[text]) / len(expected[text]))
    assert [one["text"] for one in listed["nbest"]] == ranked
    assert (listed["prediction"], alone["prediction"]) == (ranked[0], TEXTS[0])
    for one in listed["nbest"] + alone["nbest"]:
        assert one["token_logprobs"] == pytest.approx(expected[one["text"]], abs=1e-4)
    for row, cause in zip(failed, ["is empty", "has nothing", "has int 7"], strict=True):
        assert cause in row["error"]


def test_a_spreadsheet_gets_the_score_in_a_column(marian_model):
    write_lines("in.csv", ["Source,Target", f"{SOURCE},{TEXTS[0]}"])
    for name in ("out.csv", "out.jsonl"):
        beamkit(
            "rescore", "in.csv", "--model", marian_model[0], "--target-column", "target", "-o", name
        )
    (row,) = csv.DictReader(Path("out.csv").read_text().splitlines())
    assert float(row["prediction_score"]) == read_jsonl("out.jsonl")[0]["nbest"][0]["score"]


@pytest.mark.parametrize("kind", ["m2m100", "nllb"])
def test_a_language_code_is_told_and_not_scored(kind, tmp_path):
    tokenizer = getattr(tokenizers, kind)(tmp_path / "pieces")
    model = tiny_model("m2m100", tmp_path / "model", tokenizer, vocab_size=420)
    rows, options = [{"a": SOURCE, "b": TEXTS[0]}], {"model": "model", "target_column": "b"}
    (row,) = package.rescore(rows, source="en", target="de", **options)
    codes = ("en", "de") if kind == "m2m100" else ("eng_Latn", "deu_Latn")
    tokenizer.src_lang, tokenizer.tgt_lang = codes
    expected = [0, *labels_logprobs(model, tokenizer, SOURCE, TEXTS[0])[1:]]
    assert row["nbest"][0]["token_logprobs"] == pytest.approx(expected, abs=1e-4)
    with pytest.raises(UsageError, match="has to be told its languages"):
        package.rescore(rows, **options)


def test_an_answer_in_a_chat_ends_its_turn_and_stays_text(chat_model):
    tokenizer, messages = (
        AutoTokenizer.from_pretrained(chat_model[0]),
        [{"role": "user", "content": "Hi"}],
    )
    rows = [{"prompt": "Hi", "answer": ["Yes.", "a</s>b"]}]
    options = {"model": chat_model[0], "target_column": "answer", "chat": True}
    found = [
        *package.rescore(rows, **options),
        *package.rescore([rows[0] | {"prompt": messages}], **options),
    ]
    prompt = tokenizer.apply_chat_template(messages, add_generation_prompt=True)["input_ids"]
    for one in (one for row in found for one in row["nbest"]):
        assert one["token_ids"].index(2) == len(one["token_ids"]) - 1
        assert tokenizer.decode(one["token_ids"][:-1]) == one["text"]
        expected = direct_logprobs(chat_model[1], prompt, one["token_ids"])
        assert one["logprob"] == pytest.approx(sum(expected), abs=1e-3)


def test_a_result_can_be_rescored(chat_model):
    options = {"model": chat_model[0], "length_penalty": 0}
    first = package.generate(
        ["The train"], n_best=3, beam_width=3, choices=["a", "b", "c"], **options
    )
    (row,) = package.rescore(
        first, column="text", target_column="nbest", result_prefix="new_", n_best=2, **options
    )
    assert [one["text"] for one in row["new_nbest"]] == [one["text"] for one in row["nbest"][:2]]


def test_what_cannot_be_scored_is_refused_at_the_start(chat_model):
    rows, model = [{"a": "x", "b": "y"}], chat_model[0]
    with pytest.raises(DataError, match="no column 'c'"):
        package.rescore(rows, model=model, target_column="c")
    with pytest.raises(UsageError, match="beam_width is not a setting"):
        package.rescore(rows, model=model, target_column="b", beam_width=2)
    with pytest.raises(UsageError, match="Name the `model="):
        package.rescore(rows, target_column="b")
