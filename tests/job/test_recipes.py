"""`beamkit run`: a recipe does what its command lines would do."""

import json
import shlex
from pathlib import Path

import matplotlib.image
import pytest
from sacrebleu.metrics import CHRF
from typer.testing import CliRunner

from beamkit.cli.app import app
from beamkit.engines import loader

BASE = 'command = "generate"\ninput = "in.txt"\n'


def beamkit(*arguments, status=0):
    result = CliRunner().invoke(app, list(arguments), env={"COLUMNS": "200"})
    assert result.exit_code == status, (result.output, result.exception)
    return result


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("in.txt").write_text("The museum\nOur train\n")
    Path("ref.txt").write_text("will stay closed\nleaves at eight\n")

    def run(text, options="", status=0):
        Path("r.toml").write_text(text)
        return beamkit("run", "r.toml", *shlex.split(options), status=status)

    return run


def commands(result):
    return [shlex.split(line)[1:] for line in result.stdout.splitlines()]


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ("beam_width = 2\nchat = true", "", ["--chat --beam-width 2"]),
        ("beam-width = [1, 2]", "--beam-width 8", ["--beam-width 8"]),
        ("chat = true\nlimit = 3", "--no-chat --no-limit", [""]),
        ("early-stopping = false", "", ["--no-early-stopping"]),
        ("no-early-stopping = true", "--early-stopping", ["--early-stopping"]),
        ("ban = ['a', 'b']", "", ["--ban a --ban b"]),
        ("ban = ['a']", "--ban b --ban c", ["--ban b --ban c"]),
        (
            "",
            "--length-penalty -0.5 --prefix=--x -q",
            ["--quiet --length-penalty -0.5 --prefix --x"],
        ),
        ("regex = '${x}$${x}$'\n[variables]\nx = 1", "--x a", ["--regex 'a${x}$'"]),
        ("", "--regex '${x}'", ["--regex '${x}'"]),
        (
            "regex = [false, 'a/b']",
            "-o o.txt",
            ["--output o.1_regex-false.txt", "--regex a/b --output o.2_regex-a-b.txt"],
        ),
        (
            "ban = [[], ['a', 'b']]\noutput = 'o'",
            "",
            ["--output o.1_ban", "--output o.2_ban--a-b --ban a --ban b"],
        ),
    ],
)
def test_a_recipe_and_its_changes_become_command_lines(run, text, options, expected):
    lines = commands(run(BASE + text, f"--dry-run {options}"))
    assert lines == [["generate", "in.txt", *shlex.split(line)] for line in expected]


def test_a_score_follows_its_job(run):
    text = 'command = "translate"\ninput = "${here}/a"\nfrom = "en"\nto = "zh"\n'
    text += '[score]\nreference = "b"'
    _, score = commands(run(text, "--dry-run --limit 5 --score.lowercase"))
    expected = "score translation out/r.jsonl --language zh --lowercase --reference b --limit 5"
    assert score == expected.split()


def test_a_password_stays_out_of_file_names(run):
    text = "command = 'sql'\ninput = 'a'\ndb = ['a.db', 'postgresql://me:secret@localhost/shop']"
    outputs = [line[line.index("--output") + 1] for line in commands(run(text, "--dry-run"))]
    assert "shop" in outputs[1] and "secret" not in outputs[1]


def test_one_run_prints_what_the_command_does(run, chat_model):
    direct = beamkit("generate", "in.txt", "--model", chat_model[0], "--max-tokens", "5")
    assert run(f"{BASE}model = '{chat_model[0]}'\nmax-tokens = 5").stdout == direct.stdout != ""


def test_a_sweep_loads_each_model_once_and_reports_each_run(run, chat_model, monkeypatch):
    started, start = [], loader.start_engine

    def counting(info, options):
        started.append(options.max_rows)
        return start(info, options)

    monkeypatch.setattr(loader, "start_engine", counting)
    text = f"""{BASE}model = '{chat_model[0]}'\nmax-tokens = 8\nbeam-width = [1, 5]
        [score]\ncommand = "translation"\nreference = "ref.txt"\nmetric = "chrf"
    """
    table = run(text, "--max-rows 8 --max-rows 16").stdout
    assert started == [8, 16]
    runs = json.loads(Path("out/r.sweep.json").read_text())["runs"]
    assert [list(one["settings"].values()) for one in runs] == [
        ["8", 1],
        ["8", 5],
        ["16", 1],
        ["16", 5],
    ]
    for one, line in zip(runs, table.splitlines()[2:], strict=True):
        options = f"--max-tokens 8 --beam-width {one['settings']['beam-width']} -o direct.jsonl"
        beamkit("generate", "in.txt", "--model", chat_model[0], *options.split())
        own, direct = (
            [json.loads(row)["prediction"] for row in Path(name).read_text().splitlines()]
            for name in (one["output"], "direct.jsonl")
        )
        chrf = CHRF().corpus_score(direct, [Path("ref.txt").read_text().splitlines()]).score
        assert own == direct and one["scores"][0]["score"] == pytest.approx(chrf)
        assert f"{chrf:.2f}" in line and one["seconds"] > 0
    assert runs[0]["scores"] != runs[1]["scores"]
    assert matplotlib.image.imread("out/r.sweep.png").std() > 0


def test_a_sweep_goes_on_past_failed_rows_and_keeps_its_runs_past_an_error(run, chat_model):
    text = f"{BASE}model = '{chat_model[0]}'\nmax-tokens = 3\n"
    assert "Failed" in run(text + "memory-budget = ['1KB', '1GB']", status=3).stdout
    assert [one["errors"] for one in json.loads(Path("out/r.sweep.json").read_text())["runs"]] == [
        2,
        0,
    ]
    stopped = run(text, "--input in.txt --input '$absent$'", status=1)
    assert "in.txt" in stopped.stdout and "absent" in stopped.stderr


@pytest.mark.parametrize(
    ("text", "options", "status", "message"),
    [
        (BASE + "beam_widht = 4", "", 2, "Did you mean beam-width?"),
        (BASE, "--beam-widht 4", 2, "Did you mean beam-width?"),
        (BASE + "[search]\nbeam-width = 4", "", 2, "search is not an option"),
        (BASE + "[score]\nrefrence = 'a'", "", 2, "Did you mean reference?"),
        (BASE + "beam-width = [2, 'wide']", "", 2, "--beam-width"),
        (BASE + "beam-width = [4, 2]\nn-best = 3", "", 2, "n_best (3)"),
        (BASE + "dtype = ['float32', 'float3']", "", 2, "'float3'"),
        (BASE + "beam-width = []", "", 2, "empty list"),
        (BASE + "beam-width = [2, 2]", "", 2, "twice"),
        (BASE + "beam-width = 2\nbeam_width = 3", "", 2, "the same option"),
        (BASE + "chat = 'yes'", "", 2, "true or false"),
        (BASE + "prefix = true", "", 2, "text or a number"),
        (BASE + "prefix = {a = 1}", "", 2, "text or a number"),
        (BASE + "prefix = '${data}'", "", 2, "[variables]"),
        (BASE + "[variables]\nmodel = 'a'", "", 2, "option's name"),
        (BASE + "output = ['a', 'b']", "", 2, "cannot be swept"),
        (BASE + "seed = [1, 2]\noutput = '-'", "", 2, "stdout"),
        (BASE + "limit = [1, 2]", "--input -", 2, "stdin"),
        (BASE + "[score]\nseed = [1, 2]", "", 2, "cannot sweep"),
        (BASE + "[score]\nreference = 'absent'", "", 1, "no file absent"),
        (BASE + "[score]", "", 2, "needs a reference"),
        (BASE + "version = 2", "", 2, "version 2"),
        (BASE + "beam-width = ", "", 2, "not valid TOML"),
        (BASE, "--limit", 2, "needs a value"),
        (BASE, "--chat=no", 2, "takes no value"),
        (BASE, "limit=3", 2, "--KEY VALUE"),
        (BASE, "--score.seed 1", 2, "does not have"),
        ('command = "translate"\ninput = "a"', "", 2, "needs a value for from"),
        ('command = "run"', "", 2, "command must be one of"),
        ("", "", 2, "command must be one of"),
    ],
)
def test_a_mistake_is_explained_before_anything_runs(run, text, options, status, message):
    assert message in run(text, options, status).stderr
    assert not Path("out").exists()
