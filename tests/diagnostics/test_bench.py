import json

import pytest
from typer.testing import CliRunner

from beamkit.cli.app import app


def bench(folder, options):
    return CliRunner().invoke(app, ["bench", "--model", folder, *options.split()])


@pytest.mark.parametrize(("phase", "rows"), [("decode", [6, 15]), ("prefill", [30, 30])])
@pytest.mark.parametrize("kind", ["chat_model", "marian_model"])
def test_the_batch_is_exact_and_its_parts_add_up(kind, phase, rows, request):
    shape = "--requests 3 --beam-width 2 --beam-width 5 --context 10 --generated 3 --repeats 2"
    result = bench(request.getfixturevalue(kind)[0], f"{shape} --phase {phase} --json")
    found = json.loads(result.stdout)
    assert [case["rows"] for case in found["cases"]] == rows
    for case in found["cases"]:
        assert list(case["parts"]) == [
            "model",
            "attention",
            "selection",
            "constraints",
            "kv upkeep",
        ]
        assert min(case["parts"].values()) > 0
        assert sum(case["parts"].values()) == pytest.approx(case["seconds"])
    assert min(found["flops"], found["bandwidth"]) > 0


def test_the_table(chat_model):
    lines = bench(chat_model[0], "--requests 2 --regex [a-z]+").stdout.splitlines()
    assert "GFLOPS" in lines[0]
    assert lines[2].split()[:4] == ["2", "4", "40", "8"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--requests 1000000 --memory-budget 1GB", "GB, and the memory budget is 1.0 GB"),
        ("--context 5000", "has 5000 tokens"),
        ("--regex a", "ended a text"),
    ],
)
def test_a_case_that_cannot_run_is_refused(chat_model, options, message):
    result = bench(chat_model[0], options)
    assert result.exit_code in (1, 2)
    assert message in result.stderr
