"""Rerankers and prefixes for each row, against transformers and against jobs that have neither."""

import json
from pathlib import Path

import pytest
import torch
import transformers as hf

import beamkit as package
from beamkit.errors import DataError, UnsupportedError, UsageError
from tests.support import tokenizers
from tests.support.commands import EN_DE, assert_same_rows, beamkit, read_jsonl, write_lines
from tests.support.models import tiny_model

ROWS = ["The train is late.", "Open the door. Go home.", "The train is late.", "42"]
BEAM = {"beam_width": 4, "n_best": 4, "max_tokens": 5}
PETS = Path(__file__).parents[1] / "fixtures" / "released" / "pets.sqlite"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def marian(marian_model):
    return package.load(marian_model[0])


@pytest.fixture(scope="module")
def chat(chat_model):
    return package.load(chat_model[0])


def assert_reranked(found, plain, judge, weight=1.0):
    moved = 0
    for row, before in zip(found, plain, strict=True):
        expected = [one | {"new": judge(row["text"], one["text"])} for one in before["nbest"]]
        expected.sort(key=lambda one: -weight * one["new"] - (1 - weight) * one["score"])
        assert row["prediction"] == (expected[0]["text"] if expected else before["prediction"])
        for one, other in zip(row["nbest"], expected[:2], strict=True):
            assert one["text"] == other["text"]
            scores = other["score"], other["new"]
            assert (one["score"], one["rerank_score"]) == pytest.approx(scores, abs=1e-4)
        moved += row["prediction"] != before["prediction"]
    assert moved


@pytest.mark.parametrize(("way", "weight"), [("forward", 1), ("backward", 0.99)])
def test_a_second_model_judges_the_whole_beam(way, weight, marian, marian_model, tmp_path):
    languages = ("en", "de") if way == "forward" else ("de", "en")
    tokenizer = tokenizers.marian(tmp_path / "pieces", *languages)
    second = tiny_model("marian", tmp_path / "second", tokenizer, decoder_layers=1)

    def judge(source, text):
        source, text = (source, text) if way == "forward" else (text, source)
        with torch.no_grad():
            return -float(second(**tokenizer(source, text_target=text, return_tensors="pt")).loss)

    options = ("--model", marian_model[0], "--beam-width", 4, "--n-best", 2, "--max-tokens", 5)
    reranking = ("--rerank-model", "second", "--rerank-by", way, "--rerank-weight", weight)
    beamkit("translate", write_lines("in.txt", ROWS), *EN_DE, *options, *reranking, "-o", "o.jsonl")
    plain = package.translate(ROWS, "en", "de", model=marian, **BEAM)
    assert_reranked(read_jsonl("o.jsonl"), plain, judge, weight)


@pytest.mark.parametrize("labels", [["score"], ["contradiction", "ENTAILMENT", "neutral"]])
def test_a_cross_encoder_reads_both_texts(labels, marian):
    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    config = hf.RobertaConfig(
        vocab_size=380,
        id2label=dict(enumerate(labels)),
        max_position_embeddings=64,
        initializer_range=0.5,
        intermediate_size=16,
        **sizes,
    )
    torch.manual_seed(0)
    model, tokenizer = hf.RobertaForSequenceClassification(config).eval(), tokenizers.byte_level()
    for part in (model, tokenizer):
        part.save_pretrained("judge")

    def judge(source, text):
        with torch.no_grad():
            (logits,) = model(**tokenizer([source], [text], return_tensors="pt")).logits
        return float(logits[0] if len(labels) == 1 else logits.log_softmax(0)[1])

    options = BEAM | {"model": marian}
    *found, long = package.translate(
        [*ROWS, "The train is late. " * 12],
        "en",
        "de",
        rerank_model="judge",
        **options | {"n_best": 2},
    )
    assert_reranked(found, package.translate(ROWS, "en", "de", **options), judge)
    assert "not_reranked" in long["flags"]
    assert long["prediction"] == long["nbest"][0]["text"]
    with pytest.raises(UsageError, match="is a cross-encoder"):
        package.translate(ROWS, "en", "de", rerank_model="judge", rerank_by="backward", **options)


def test_a_function_reranks_any_task(marian, chat):
    def judge(source, text):
        return -(sum(map(ord, source + text)) % 97)

    def rerank(source, texts):
        return torch.tensor([judge(source, text) for text in texts])

    for function, arguments, model in [
        (package.translate, ("en", "de"), marian),
        (package.generate, (), chat),
        (package.summarize, (), chat),
    ]:
        found = function(ROWS, *arguments, model=model, rerank=rerank, **BEAM | {"n_best": 2})
        assert_reranked(found, function(ROWS, *arguments, model=model, **BEAM), judge)
    with pytest.raises(UsageError, match="a number for each of its 4 texts"):
        package.generate(ROWS, model=chat, rerank=lambda *_: [1.0], **BEAM)


def test_flags_follow_the_choice_and_those_of_the_input_stay(marian, chat):
    def last(_, texts):
        return range(len(texts))

    memory = write_lines("m.csv", ["en,de", "Open the door.,Tür auf.", "Open the door.,Öffnen."])
    (row,) = package.translate(
        ROWS[1], "en", "de", model=marian, memory=memory, rerank=last, **BEAM
    )
    assert row["nbest"][0]["rerank_score"] == 3
    assert "several_matches" in row["flags"]
    params = package.BeamParams(beam_width=4, max_tokens=1, eos_token_ids=list(range(0, 300, 2)))
    rows = package.generate(list("ABCDEFGH"), model=chat, rerank=last, params=params)
    cut = [row["nbest"][0]["finish_reason"] == "length" for row in rows]
    assert ["cut_off" in flags for flags in rows["flags"]] == cut and len(set(cut)) == 2


def test_a_reranker_chooses_only_among_queries_that_run(chat):
    queries = ["SELECT name FROM pet", "SELECT 1", "SELECT nothing_so_long FROM pet"]
    (row,) = package.text_to_sql(
        "Which pets?",
        PETS,
        model=chat,
        grammar=False,
        params=package.BeamParams(constraints=package.Constraints(choices=queries)),
        rerank=lambda _, texts: list(map(len, texts)),
        max_tokens=40,
        beam_width=4,
    )
    assert [(one["text"], one["rerank_score"]) for one in row["nbest"]] == list(
        zip(queries, [20, 8, None], strict=True)
    )


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"rerank_weight": 0}, "no effect without `rerank_model="),
        ({"rerank": len, "beam_width": 1}, "Raise `beam_width="),
        ({"rerank": "mbr", "rerank_model": "any"}, "both choose"),
        ({"rerank": len, "rerank_by": "backward"}, "not a function"),
    ],
)
def test_settings_that_could_not_work_are_refused(settings, message, marian):
    with pytest.raises(UsageError, match=message):
        package.translate(ROWS, "en", "de", model=marian, **settings)


def test_a_model_that_cannot_go_backward_is_refused(marian, marian_model):
    with pytest.raises(UnsupportedError, match="German"):
        package.translate(
            ROWS, "en", "de", model=marian, rerank_model=marian_model[0], rerank_by="backward"
        )


def test_each_row_starts_with_its_own_prefix(chat, chat_model):
    starts = ["Der Zug", "Ä, <b> ", "", None, 7]
    rows = [{"prompt": "The train", "start": start} for start in starts]
    options = ("--model", chat_model[0], "--beam-width", 3, "--n-best", 3, "--max-tokens", 14)
    write_lines("in.jsonl", map(json.dumps, rows))
    beamkit("generate", "in.jsonl", "--prefix-column", "Start", *options, "-o", "out.jsonl")
    for row in read_jsonl("out.jsonl"):
        prefix = str(row["start"] or "").rstrip()
        (alone,) = package.generate(
            [{"prompt": "The train"}],
            model=chat,
            prefix=prefix or None,
            beam_width=3,
            n_best=3,
            max_tokens=14,
        )
        assert_same_rows([row], [alone | {"start": row["start"]}])
        assert all(one["text"].startswith(prefix) for one in row["nbest"])
    with pytest.raises(UsageError, match="contradict"):
        package.generate(rows[:1], model=chat, prefix_column="start", prefix="a")
    with pytest.raises(DataError, match="no column 'first'"):
        package.generate(rows[:1], model=chat, prefix_column="first")


def test_a_prefix_starts_a_row_and_not_each_of_its_sentences(marian):
    rows = [{"a": ROWS[1], "b": start} for start in ("Der Zug", "", "Der " * 40)]
    options = {"model": marian, "max_tokens": 12, "beam_width": 2}
    started, free, long = package.translate(rows, "en", "de", prefix_column="b", **options)
    whole = package.translate(ROWS[1], "en", "de", prefix="Der Zug", split=False, **options)
    assert started["prediction"] == whole["prediction"][0]
    assert started["prediction"].startswith("Der Zug")
    assert free["prediction"] == package.translate(ROWS[1], "en", "de", **options)["prediction"][0]
    assert "prefix" in long["error"]
