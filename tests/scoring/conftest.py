import json
import random
from pathlib import Path

import pytest
from typer.testing import CliRunner

from beamkit.cli.app import app

SAMPLES = Path(__file__).parents[2] / "recipes" / "samples"


@pytest.fixture
def score(tmp_path, monkeypatch):
    """Writes `files` into a fresh folder, and runs `beamkit score` there."""
    monkeypatch.chdir(tmp_path)

    def run(arguments, status=0, stdin=None, **files):
        for name, rows in files.items():
            lines = [row if isinstance(row, str) else json.dumps(row) for row in rows]
            Path(name.replace("_", ".")).write_text("".join(f"{line}\n" for line in lines))
        result = CliRunner().invoke(app, ["score", *arguments.split()], input=stdin)
        assert result.exit_code == status, (result.output, result.exception)
        return json.loads(result.stdout) if "--json" in arguments else result

    return run


@pytest.fixture
def garbled():
    """Sample sentences with words dropped, swapped and repeated: the same ones for a seed."""

    def make(seed, noise, language="de", times=5):
        rng, lines = random.Random(seed), []
        for line in (SAMPLES / f"news.{language}").read_text().splitlines() * times:
            words = line.split()
            picks = (rng.choice([*words, ""]) if rng.random() < noise else w for w in words)
            lines.append(" ".join(picks))
        return lines

    return make
