"""The recipes in recipes/ are valid, and run: on a few rows, and with the smallest models."""

import contextlib
import csv
import json
import shutil
import sqlite3
from pathlib import Path

import jsonschema
import polib
import pytest
from typer.testing import CliRunner

from beamkit.cli.app import app

RECIPES = Path(__file__).parents[2] / "recipes"
SAMPLES = RECIPES / "samples"
SMALL_CHAT = "HuggingFaceTB/SmolLM2-135M-Instruct"


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(name, options="", statuses=(0,)):
        result = CliRunner().invoke(app, ["run", str(RECIPES / f"{name}.toml"), *options.split()])
        assert result.exit_code in statuses, (result.output, result.exception)
        return result.stdout

    return run


def rows(path):
    return [json.loads(line) for line in Path(path).read_text().splitlines()]


def sweep(name):
    return json.loads(Path(f"out/{name}.sweep.json").read_text())["runs"]


@pytest.mark.parametrize("name", sorted(path.stem for path in RECIPES.glob("*.toml")))
def test_it_is_valid_and_documented(run, name):
    unscored = {"project": "--to fr", "filter": "beamkit rescore"}
    assert unscored.get(name, "beamkit score") in run(name, "--dry-run")
    assert f"{name}.toml" in (RECIPES.parent / "docs" / "recipes.md").read_text()


def test_news(run):
    run("news", "--limit 4")
    assert [one["scores"][0]["score"] > 25 for one in sweep("news")] == [True] * 4


def test_project(run):
    run("project")
    for target, word in (("de", "Tee"), ("fr", "thé")):
        catalogue = polib.pofile(f"out/project/{target}/messages.po")
        assert catalogue.metadata["Language"] == target and word in catalogue[0].msgstr
        assert "{{count}}" in Path(f"out/project/{target}/app.json").read_text()
        assert "`teashop order`" in Path(f"out/project/{target}/help/start.md").read_text()


def test_filter(run):
    run("filter")
    pairs = csv.DictReader(Path("out/filter.csv").read_text("utf-8").splitlines())
    worst_first = [
        row["fault"] for row in sorted(pairs, key=lambda row: float(row["prediction_score"]))
    ]
    assert set(worst_first[:3]) == {"misaligned", "shuffled", "cut short"}


def test_rerank(run):
    run("rerank", "--limit 2 --rerank-model google/flan-t5-small")
    runs = [rows(one["output"]) for one in sweep("rerank")]
    for results, key in ((runs[0], "score"), (runs[-1], "rerank_score")):
        for row in results:
            assert row["prediction"] == max(row["nbest"], key=lambda one: one[key])["text"]


def test_wmt14_on_the_bundled_sentences(run):
    for language in ("en", "de"):
        shutil.copy(SAMPLES / f"news.{language}", f"newstest2014.{language}")
    bleu = json.loads(run("wmt14", "--data . --limit 3 --score.json"))["scores"][0]
    assert bleu["oracle"] >= bleu["score"] > 25 and "tok:intl" in bleu["signature"]


def test_cnndm_on_a_local_file(run):
    lines = (SAMPLES / "news.en").read_text().splitlines()
    article = {"article": " ".join(lines), "highlights": "\n".join(lines[:3])}
    Path("a.jsonl").write_text(json.dumps(article))
    options = "--input a.jsonl --no-dataset-config --no-dataset-split --max-tokens 30 --score.json"
    report = json.loads(run("cnndm", f"{options} --model google-t5/t5-small"))
    assert report["scores"][0]["score"] > 10


def test_extraction(run):
    run("extraction", f"--limit 1 --model {SMALL_CHAT}")
    schema = json.loads((SAMPLES / "order.schema.json").read_text())
    for one in sweep("extraction"):
        (row,) = rows(one["output"])
        jsonschema.validate(order := json.loads(row["prediction"]), schema)
        assert one["scores"][0]["score"] == 100 * (order == row["order"])


def test_catalogue(run):
    (score,) = json.loads(run("catalogue", "--score.json"))["scores"]
    catalogue, found = (SAMPLES / "catalogue.txt").read_text().splitlines(), []
    for row in rows("out/catalogue.jsonl"):
        ranking = {one["text"] for one in row["nbest"]}
        assert len(ranking) == 5 and ranking <= set(catalogue)
        found.append(row["product"] in ranking)
    assert score["oracle"] == pytest.approx(100 * sum(found) / len(found))
    assert score["oracle"] > 50  # by chance, it would be 17


def test_shop(run):
    run("shop", f"--limit 1 --max-tokens 24 --model {SMALL_CHAT}", statuses=(0, 3))
    (gold,) = rows(SAMPLES / "shop.questions.jsonl")[:1]
    with contextlib.closing(sqlite3.connect(SAMPLES / "shop.sqlite")) as shop:
        for one in sweep("shop"):
            (row,) = rows(one["output"])
            answer = row["prediction"] and shop.execute(row["prediction"]).fetchall()
            right = answer == shop.execute(gold["query"]).fetchall()
            assert one["scores"][0] == {"name": "Accuracy", "score": 100 * right}


@pytest.mark.parametrize(
    ("name", "folder", "column"),
    [
        ("spider", "database", "query"),
        ("bird", "dev_databases", "SQL"),
        ("xiyan", "dev_databases", "SQL"),
    ],
)
def test_a_benchmark_on_the_shop_in_its_layout(run, chat_model, name, folder, column):
    Path(folder, "shop").mkdir(parents=True)
    shutil.copy(SAMPLES / "shop.sqlite", Path(folder, "shop"))
    question = {"db_id": "shop", "question": "Who buys?", column: "SELECT name FROM customers"}
    Path("dev.json").write_text(json.dumps([question]))
    options = f"--data . --model {chat_model[0]} --engine embedded --no-dtype --max-tokens 12"
    report = json.loads(run(name, f"{options} --sample-values 0 --score.json", statuses=(0, 3)))
    assert (report["scored"], report["rule"]) == (1, "spider" if name == "spider" else "bird")
