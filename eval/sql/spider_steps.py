"""What each step adds on every fifth Spider question, and how often a flagged row is wrong.

    python eval/sql/spider_steps.py DATA/spider OUT [--model NAME] [--dtype int8] [--runs ...]
    python eval/sql/spider_steps.py DATA/bird OUT --rule bird --every 1

Offset 0 is for reports, and 1 and 3 are for tuning. A run whose results are already in OUT is not
repeated. The steps of choosing are read from the default run's n-best lists.
"""

import argparse
import json
import time
from pathlib import Path

import psutil
from fit_weights import judged, steps

import beamkit
from beamkit.scoring.execution.rules import RULES
from beamkit.scoring.execution.verdicts import Gold, Prediction, score_row
from beamkit.sql import fit
from beamkit.sql.catalog import Catalog
from beamkit.sql.limits import QueryLimits
from beamkit.sql.location import Location

RUNS = {
    "greedy": {"params": beamkit.BeamParams(beam_width=1), "grammar": False, "rerank": "none"},
    "beam": {"grammar": False, "rerank": "none"},
    "no-demonstrations": {"demonstrations": False},
    "default": {},
}
FOLDERS = {"spider": "database", "bird": "dev_databases"}


def questions(data: Path, offset: int = 0, every: int = 5, rule: str = "spider") -> list[dict]:
    rows = json.loads((data / "dev.json").read_text())
    return [row for row in rows if (data / FOLDERS[rule] / row["db_id"]).is_dir()][offset::every]


def cpu_seconds() -> float:
    """With those of the query processes that have ended."""
    return sum(psutil.Process().cpu_times()[:4])


def report(rows: list[dict], databases: Path, rule: str = "spider") -> None:
    with Catalog(Location(databases), QueryLimits(30, 10**6)) as catalog:
        golds = [Gold(row.get("query") or row["SQL"], row.get("db_id")) for row in rows]
        scores = [
            score_row(0, gold, Prediction(row["prediction"]), catalog, RULES[rule])
            for gold, row in zip(golds, rows, strict=True)
        ]
    right, failed = (sum(bool(getattr(s, name)) for s in scores) for name in ("correct", "error"))
    print(f"  {right} of {len(rows)} right, and {failed} do not run")
    for flag in ("empty_result", "low_support", None):
        own = [
            score.correct
            for score, row in zip(scores, rows, strict=True)
            if (flag in row["flags"] if flag else not row["flags"])
        ]
        print(f"  {flag or 'no flag'}: {own.count(False)} of {len(own)} wrong")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-360M-Instruct")
    parser.add_argument("--dtype", default="float32")
    parser.add_argument("--offset", type=int, default=0, help="the first question")
    parser.add_argument("--every", type=int, default=5, help="the step between questions")
    parser.add_argument("--rule", choices=FOLDERS, default="spider", help="whose data it is")
    parser.add_argument("--runs", nargs="+", choices=RUNS, default=["default"])
    arguments = parser.parse_args()
    rule, engine = arguments.rule, None
    databases = arguments.data / FOLDERS[rule]
    arguments.out.mkdir(parents=True, exist_ok=True)
    for run in arguments.runs:
        print(run, flush=True)
        if not (path := arguments.out / f"{run}.jsonl").exists():
            engine = engine or beamkit.load(arguments.model, dtype=arguments.dtype)
            asked = questions(arguments.data, arguments.offset, arguments.every, rule)
            started, spent = time.perf_counter(), cpu_seconds()
            results = beamkit.text_to_sql(
                asked, databases, model=engine, progress=True, **RUNS[run]
            )
            print(f"  {time.perf_counter() - started:.0f} s, {cpu_seconds() - spent:.0f} s of CPU")
            path.write_text("".join(json.dumps(row) + "\n" for row in results))
        rows = list(map(json.loads, path.read_text().splitlines()))
        report(rows, databases, rule)
        if run == "default":
            print(f"  {steps(judged(rows, databases, rule), fit.WEIGHTS)}")


if __name__ == "__main__":
    main()
