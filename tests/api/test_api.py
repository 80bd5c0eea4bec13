import json

import datasets
import pyarrow as pa
import pytest

import beamkit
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
