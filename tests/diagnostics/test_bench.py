import json

import pytest
from typer.testing import CliRunner

import beamkit
from beamkit.backends.reference.ancestry import Ancestry
from beamkit.backends.reference.attention import TableAttention
from beamkit.cli.app import app
from beamkit.diagnostics.bench import Case, measure
from beamkit.models.decoder import Decoder
from beamkit.search.guides import GuideRules
from beamkit.search.step import BeamSearch


def bench(folder, options):
    return CliRunner().invoke(app, ["bench", "--model", folder, *options.split()])


@pytest.mark.parametrize(("phase", "rows"), [("decode", [6, 15]), ("prefill", [30, 30])])
@pytest.mark.parametrize("kind", ["chat_model", "marian_model"])
def test_the_batch_is_exact_and_every_part_is_timed(kind, phase, rows, request):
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
    assert min(found["flops"], found["bandwidth"]) > 0


def test_time_goes_to_the_innermost_part_and_the_parts_add_up_to_the_step(chat_model, monkeypatch):
    """On a clock that only the model's functions move."""
    now = [0.0]

    def taking(seconds, owner, name):
        work = getattr(owner, name)

        def slow(*args, **kwargs):
            now[0] += seconds
            return work(*args, **kwargs)

        monkeypatch.setattr(owner, name, slow)

    monkeypatch.setattr("beamkit.diagnostics.bench.clock", lambda device: now[0])
    monkeypatch.setenv("BEAMKIT_KERNELS", "off")
    taking(100, Decoder, "hidden")
    taking(10, TableAttention, "attend")  # in each of two layers, within the model
    taking(3, BeamSearch, "step")
    taking(0.5, GuideRules, "consult")  # within the selection
    taking(0.25, Ancestry, "extend")
    timing = measure(beamkit.load(chat_model[0]), Case("decode", 2, 2, 5, 2, 3))
    expected = {
        "model": 100,
        "attention": 20,
        "selection": 3,
        "constraints": 0.5,
        "kv upkeep": 0.25,
    }
    assert (timing.parts, timing.seconds) == (expected, 123.75)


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
