import itertools
import json
import random
from collections import Counter
from pathlib import Path

import pytest
from typer.testing import CliRunner

from beamkit.cli.app import app
from beamkit.scoring.execution.hardness import hardness
from beamkit.scoring.execution.rules import RULES
from beamkit.sql.dialects import SQLITE

ENDLESS = "SELECT max(a.n % (b.n + c.n + 1)) FROM numbers a, numbers b, numbers c"
NAMES = "SELECT name FROM customer"


@pytest.fixture
def score(tmp_path):
    def run(predictions, golds, db, *options, status=0):
        files = []
        for name, rows in (("predictions", predictions), ("gold", golds)):
            if isinstance(rows, list):
                key = "query" if name == "gold" else "prediction"
                lines = (json.dumps(row if isinstance(row, dict) else {key: row}) for row in rows)
                (rows := tmp_path / f"{name}.jsonl").write_text("\n".join(lines))
            files.append(str(rows))
        out = tmp_path / "rows.jsonl"
        command = [
            "score",
            "sql",
            files[0],
            "--gold",
            files[1],
            "--db",
            str(db),
            "--per-row",
            str(out),
        ]
        result = CliRunner().invoke(app, [*command, *options])
        assert result.exit_code == status, result.output
        return result.output, status or list(map(json.loads, out.read_text().splitlines()))

    return run


def test_the_three_rules(score, shop):
    cases = [  # prediction, gold, and which of strict, spider and bird take it
        ("SELECT city, id FROM customer", "SELECT id, city FROM customer", "010"),
        (f"{NAMES} ORDER BY id DESC", NAMES, "111"),
        (f"{NAMES} ORDER BY id DESC", f"{NAMES} ORDER BY id", "001"),
        (f"{NAMES} ORDER BY id DESC", f"SELECT name FROM ({NAMES} ORDER BY id) AS c", "101"),
        ("SELECT DISTINCT city FROM customer", "SELECT city FROM customer", "011"),
        ("SELECT count(city) FROM customer", "SELECT count(DISTINCT city) FROM customer", "010"),
        ("SELECT 'a distinct b'", "SELECT 'a  b'", "000"),
        ("SELECT 1 WHERE 2 > = 1", "SELECT 1", "010"),
        ("SELECT id, name FROM customer WHERE id < 0", f"{NAMES} WHERE id > 9", "111"),
        ("SELECT CAST(0.1 AS FLOAT8) + 0.2", "SELECT CAST(0.3 AS FLOAT8)", "100"),
        ("SELECT 1234567890123456", "SELECT 1234567890123457", "000"),
        ("SELECT 3.0", "SELECT count(*) FROM customer", "111"),
        ("SELECT '3'", "SELECT 3", "000"),
    ]
    predictions, golds, wanted = map(list, zip(*cases, strict=True))
    columns = [
        score(predictions, golds, shop, "--rule", rule)[1] for rule in ("strict", "spider", "bird")
    ]
    assert [
        "".join(str(int(r["correct"])) for r in row) for row in zip(*columns, strict=True)
    ] == wanted


def test_awkward_predictions_and_unusable_gold(score, shop):
    price = 'SELECT "Unit Price (EUR)" FROM "order"'
    cases = [
        (f"Sure:\n```sql\n{price};\n```\nDone.", price, True),
        ("SELECT name -- who\nFROM customer", NAMES, True),
        ("SELECT * FROM broken", "SELECT cell FROM broken", True),
        ('SELECT "x" FROM customer', "SELECT 'x' FROM customer", False),
        ('DROP TABLE "order"', f"{NAMES} WHERE id < 0", False),
        (None, f"{NAMES} WHERE id < 0", False),
        (ENDLESS, NAMES, False),
        (NAMES, ENDLESS, None),
        (NAMES, "SELECT nothing_here FROM customer", None),
        (NAMES, "SELECT n FROM numbers", None),
    ]
    predictions, golds, wanted = map(list, zip(*cases, strict=True))
    options = ("--json", "--timeout", "1", "--max-result-rows", "50")
    output, rows = score(predictions, golds, shop, *options)
    assert [row["correct"] for row in rows] == wanted
    assert [row["error"] is None for row in rows] == [one is True for one in wanted]
    totals = json.loads(output)
    assert (totals["rows"], totals["scored"], totals["correct"], totals["errors"]) == (10, 7, 3, 4)
    assert totals["accuracy"] == pytest.approx(300 / 7) and totals["oracle_accuracy"] is None
    assert [one["index"] for one in totals["unusable_gold"]] == [7, 8, 9]


@pytest.mark.parametrize("kind", ["sqlite"])
def test_the_official_rules_forgive_quotes_and_spiders_drops_bad_bytes(score, shop):
    predictions = ['SELECT "x"', "SELECT 'caf'", f'{NAMES} WHERE city = "Oslo"']
    golds = ["SELECT 'x'", "SELECT cell FROM broken", f"{NAMES} WHERE id = 2"]
    for rule, wanted in {"strict": [0, 0, 1], "spider": [1, 1, 1], "bird": [1, 0, 1]}.items():
        assert [r["correct"] for r in score(predictions, golds, shop, "--rule", rule)[1]] == wanted


@pytest.mark.parametrize("kind", ["sqlite"])
def test_published_formats_a_missing_database_and_the_oracle(score, shop, tmp_path):
    folder = Path(shop).parent
    (gold := tmp_path / "dev_gold.sql").write_text(
        f"{NAMES}\tshop\nSELECT 1\tgone\nSELECT\t2\tshop\n"
    )
    (lines := tmp_path / "lines.sql").write_text("SELECT name FROM\tcustomer\nSELECT 1\n\n")
    output, rows = score(lines, gold, folder)
    assert [row["correct"] for row in rows] == [True, None, False]
    assert "50.0%" in output and "row 2: There is no database 'gone'" in output

    mark = "\t----- bird -----\t"
    entries = {"2": f"SELECT 2{mark}shop", "0": f"SELECT 0{mark}shop", "1": 0}
    (submitted := tmp_path / "predict_dev.json").write_text(json.dumps(entries))
    assert [row["correct"] for row in score(submitted, gold, folder)[1]] == [False, None, True]

    listed = [
        {"prediction": None, "nbest": [{"text": "x"}, {"text": f"SELECT {n}"}]} for n in (1, 5)
    ]
    golds = [{"SQL": "SELECT 1", "db_id": "shop", "difficulty": d} for d in ("moderate", "simple")]
    totals = json.loads(score(listed, golds, folder, "--json")[0])
    assert (totals["accuracy"], totals["oracle_accuracy"], totals["error_rate"]) == (0, 50, 100)
    by_level = [(level, own["oracle_correct"]) for level, own in totals["by_hardness"].items()]
    assert by_level == [("simple", 0), ("moderate", 1)]


@pytest.mark.parametrize("kind", ["sqlite"])
def test_files_that_do_not_match_are_refused(score, shop, shop_ddl, tmp_path):
    assert "1 predictions and 2 gold" in score([NAMES], [NAMES] * 2, shop, status=1)[0]
    assert len(score([NAMES], [NAMES] * 2, shop, "--limit", "1")[1]) == 1
    rows = [{"prediction": NAMES, "db_id": "a"}], [{"query": NAMES, "db_id": "b"}]
    assert "same order" in score(*rows, shop, status=1)[0]
    assert "--gold-column" in score([NAMES], [{"a": "", "b": ""}], shop, status=1)[0]
    assert "no database" in score([NAMES], [NAMES], tmp_path / "gone.db", status=1)[0]
    assert "DDL file" in score([NAMES], [NAMES], shop_ddl, status=1)[0]
    assert "rule must be" in score([NAMES], [NAMES], shop, "--rule", "loose", status=2)[0]
    command = [
        "score",
        "sql",
        str(tmp_path / "predictions.jsonl"),
        "--gold",
        str(tmp_path / "gold.jsonl"),
    ]
    assert CliRunner().invoke(app, [*command, "--db", shop, "--per-row", shop]).exit_code


def test_columns_in_any_order_against_brute_force():
    rng, seen = random.Random(0), Counter()
    for _ in range(1500):
        width, height, ordered = rng.randint(1, 4), rng.randint(1, 4), rng.random() < 0.3
        gold = [tuple(rng.choices([0, 1, None], k=width)) for _ in range(height)]
        columns = rng.sample(list(zip(*gold, strict=True)), width)
        columns[0] = rng.sample(columns[0], height)
        predicted = list(zip(*columns, strict=True))
        predicted = predicted if ordered else rng.sample(predicted, height)
        view = list if ordered else Counter
        orders = itertools.permutations(zip(*predicted, strict=True))
        wanted = any(view(zip(*order, strict=True)) == view(gold) for order in orders)
        assert RULES["spider"].same(gold, predicted, ordered) == wanted
        seen[wanted] += 1
    assert min(seen.values()) > 200


@pytest.mark.parametrize(
    ("level", "sql"),
    [
        ("easy", "SELECT count(*) FROM t WHERE a > 1"),
        ("medium", "SELECT a, b FROM t"),
        ("medium", "SELECT a FROM t ORDER BY b LIMIT 1"),
        ("medium", "SELECT a FROM t WHERE a LIKE 'x'"),
        ("hard", "SELECT a FROM t GROUP BY a ORDER BY count(*) LIMIT 1"),
        ("hard", "SELECT a FROM t WHERE a NOT IN (SELECT a FROM u JOIN v WHERE b OR c)"),
        ("hard", "SELECT a FROM t EXCEPT SELECT a FROM u UNION SELECT a FROM v"),
        ("extra", "SELECT count(*) FROM t WHERE a NOT IN (SELECT a FROM u)"),
        ("extra", "SELECT a FROM t JOIN u ON x = y GROUP BY a ORDER BY count(*) LIMIT 1"),
        (None, "DROP TABLE t"),
        (None, "SELECT ("),
    ],
)
def test_hardness(level, sql):
    assert hardness(sql, SQLITE) == level
