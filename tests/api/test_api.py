import json
import warnings
from pathlib import Path

import datasets
import pyarrow as pa
import pytest

import beamkit
from beamkit.engines import loader
from beamkit.errors import DataError, UsageError

TEXTS = ["The train is late.", "Go on."]


@pytest.fixture(scope="module")
def engine(marian_model):
    return beamkit.load(marian_model[0])


@pytest.mark.parametrize(
    "data",
    [
        TEXTS,
        iter(TEXTS),
        [{"text": text} for text in TEXTS],
        {"text": TEXTS},
        pa.table({"text": TEXTS}),
        pa.table({"text": TEXTS}).to_pandas(),
        pa.table({"text": TEXTS}).to_pandas()["text"],
        datasets.Dataset.from_dict({"text": TEXTS[::-1]}).select([1, 0]),
    ],
    ids=lambda data: type(data).__name__,
)
def test_every_kind_of_data_gives_a_dataset(engine, data):
    result = beamkit.translate(data, source="en", target="de", model=engine)
    assert isinstance(result, datasets.Dataset)
    assert result.column_names == ["text", "prediction", "nbest", "error", "flags"]
    expected = [one.hypotheses[0].text.strip() for one in engine.beam_search(TEXTS)]
    assert (list(result["text"]), list(result["prediction"])) == (TEXTS, expected)


def test_features_and_settings_are_kept(engine, tmp_path):
    features = datasets.Features(
        translation=datasets.Translation(["de", "en"]), label=datasets.ClassLabel(names=["a", "b"])
    )
    row = {"translation": {"de": "Geh.", "en": "The train"}, "label": 1}
    (glossary := tmp_path / "terms.tsv").write_text("train\tZug\n")
    data = datasets.Dataset.from_list([row], features)
    result = beamkit.translate(data, "en", "de", model=engine, glossary=glossary)
    assert result.features["label"] == features["label"] and "Zug" in result[0]["prediction"]
    assert json.loads(result.info.description)["task"]["glossary"] == [["train", "Zug"]]


def test_no_rows_and_bad_rows(engine):
    assert len(beamkit.translate([], "en", "de", model=engine)) == 0
    errors = beamkit.translate(["Go.", None], "en", "de", model=engine)["error"]
    assert [error is None for error in errors] == [True, False]


def test_wrong_arguments(engine):
    with pytest.raises(UsageError, match="data must be"):
        beamkit.translate(5, "en", "de", model=engine)
    with pytest.raises(UsageError, match="dtype cannot be set"):
        beamkit.translate(TEXTS, "en", "de", model=engine, dtype="float32")
    with pytest.raises(DataError, match="already has a column 'error'"):
        beamkit.translate([{"text": "a", "error": None}], "en", "de", model=engine)


def test_a_conversation_is_answered_like_its_one_message(chat_model):
    options = {"model": chat_model[0], "chat": True, "params": beamkit.BeamParams(max_tokens=4)}
    rows = [{"messages": [{"role": "user", "content": "Go on"}]}]
    assert (
        beamkit.generate(rows, **options)["nbest"][0]
        == beamkit.generate("Go on", **options)["nbest"][0]
    )


def test_an_empty_row_is_not_summarised(engine):
    result = beamkit.summarize([" ", TEXTS[0]], model=engine)
    assert [len(nbest) for nbest in result["nbest"]] == [0, 1] and result[0]["prediction"] == " "


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: beamkit.translate([{"a": "x y", "b": "z"}], "en", "de"), "with `column=`: 'a'"),
        (
            lambda m: beamkit.translate([{"a": "x y"}], "en", "de", column="--limit 3"),
            "'--limit 3'",
        ),
        (lambda m: beamkit.translate(Path("--limit.txt"), "en", "de"), "no file --limit.txt"),
        (lambda m: beamkit.translate(TEXTS, "en", "de", beam_widht=2), "Did you mean beam_width"),
        (lambda m: beamkit.translate(TEXTS, "en", "de", beam_width="2"), "^beam_width must be"),
        (lambda m: beamkit.translate(TEXTS, "en", "de", params={}), "params must be"),
        (lambda m: beamkit.translate(TEXTS, "en", 5), "target must be text"),
        (lambda m: beamkit.translate(TEXTS, "en", "de", glossary=5), "glossary must be"),
        (lambda m: beamkit.translate(TEXTS, "en", "de", format="csv"), "without `output=`"),
        (lambda m: beamkit.translate(TEXTS, "en", "de", sheet="a"), "sheet applies only"),
        (lambda m: beamkit.translate(TEXTS, "en", "de", output="x" * 300), "Cannot write"),
        (lambda m: beamkit.translate(TEXTS, "en", "de", model=5), "model must be"),
        (lambda m: beamkit.translate(TEXTS, "en", "de", model=m, workers=2), "workers cannot"),
        (lambda m: beamkit.translate({"a": ["x"], "b": []}, "en", "de"), "as a table"),
        (lambda m: beamkit.translate([{"text": "a", "n": object()}], "en", "de"), "Arrow type"),
        (
            lambda m: beamkit.generate(TEXTS, json_schema={"a": object()}),
            "json_schema must be JSON",
        ),
        (lambda m: beamkit.load(m.info.name, vllm_args={"a": 1}), 'Pass `engine="vllm"`'),
        (lambda m: beamkit.load(m.info.name, device="nowhere"), 'Try `device="cpu"`'),
        (lambda m: beamkit.load(m.info.name, max_row=3), "Did you mean max_rows"),
        (lambda m: beamkit.score("bleu", TEXTS), "kind must be"),
        (lambda m: beamkit.score("exact", TEXTS), "Pass `reference=`"),
        (lambda m: beamkit.run_recipe("absent.toml"), "absent.toml"),
    ],
)
def test_a_mistake_is_one_of_beamkits_errors_and_names_keywords(engine, call, message):
    with pytest.raises((DataError, UsageError, beamkit.UnsupportedError), match=message):
        call(engine)


def test_a_rows_error_names_keywords(engine):
    (result,) = engine.beam_search("word " * 600)
    (row,) = beamkit.summarize("word " * 600, model=engine)
    assert "pass `truncate=True` to" in result.error and row["error"] == result.error


def test_an_engines_warning_names_keywords(marian_model, monkeypatch):
    start = loader.start_engine

    def warning(info, options):
        warnings.warn(
            "It's '--dtype int8': raise --memory-budget or use --dtype bfloat16.", stacklevel=1
        )
        return start(info, options)

    monkeypatch.setattr(loader, "start_engine", warning)
    expected = """It's '--dtype int8': raise `memory_budget=` or use `dtype="bfloat16"`."""
    with pytest.warns(UserWarning, match=expected):
        beamkit.load(marian_model[0])


def test_a_path_is_a_file_and_a_string_is_a_text(engine, tmp_path):
    (path := tmp_path / "a.txt").write_text("\n".join(TEXTS))
    assert list(beamkit.translate(path, "en", "de", model=engine)["text"]) == TEXTS
    with pytest.warns(UserWarning, match="taken as one text"):
        assert list(beamkit.translate(str(path), "en", "de", model=engine)["text"]) == [str(path)]


def test_keywords_change_params(engine):
    params = beamkit.BeamParams(
        n_best=2, max_tokens=9, constraints=beamkit.Constraints(stop=["zz"])
    )
    rows = beamkit.generate(TEXTS, model=engine, params=params, max_tokens=3, ban="bus")
    settings = json.loads(rows.info.description)["settings"]
    assert (settings["n_best"], settings["max_tokens"]) == (2, 3)
    assert (settings["constraints"]["stop"], settings["constraints"]["banned_words"]) == (
        ["zz"],
        ["bus"],
    )
