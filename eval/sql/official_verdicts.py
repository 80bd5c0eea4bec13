"""Compare `beamkit score sql` with the published scorers' verdicts, row by row.

    python eval/sql/official_verdicts.py DATA

DATA holds spider/ and bird/, each with predictions/NAME.* beside NAME.verdicts.tsv.
"""

import argparse
import csv
import json
import subprocess
import sys
import tempfile
from pathlib import Path

SETS = {
    "spider": ("dev.json", "database", ".sql"),
    "bird": ("mini_dev.json", "dev_databases", ".json"),
}


def scored(rule: str, predictions: Path, gold: Path, databases: Path) -> list[dict]:
    with tempfile.TemporaryDirectory() as folder:
        rows = Path(folder) / "rows.jsonl"
        options = ["--gold", gold, "--db", databases, "--rule", rule, "--per-row", rows]
        command = [sys.executable, "-m", "beamkit", "score", "sql", predictions, *options]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        return [json.loads(line) for line in rows.read_text().splitlines()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    data = parser.parse_args().data
    for rule, (gold, databases, suffix) in SETS.items():
        for verdicts in sorted((data / rule / "predictions").glob("*.verdicts.tsv")):
            system = verdicts.name.removesuffix(".verdicts.tsv")
            files = verdicts.with_name(system + suffix), data / rule / gold, data / rule / databases
            ours = scored(rule, *files)
            with verdicts.open() as file:
                pairs = [(ours[int(r["index"])], r) for r in csv.DictReader(file, delimiter="\t")]
            pairs = [(own, theirs) for own, theirs in pairs if theirs["exec"] in ("0", "1")]
            differ = [a["index"] for a, b in pairs if a["correct"] != (b["exec"] == "1")]
            levels = sum(a["hardness"] == b.get("hardness", b.get("difficulty")) for a, b in pairs)
            print(
                f"{rule} {system}: {sum(own['correct'] for own, _ in pairs)} correct of "
                f"{len(pairs)}; verdicts differ at {differ}; hardness agrees on {levels}"
            )


if __name__ == "__main__":
    main()
