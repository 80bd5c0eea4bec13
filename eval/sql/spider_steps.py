"""What each step adds on every fifth Spider question: greedy, beam, + grammar, + vote.

    python eval/sql/spider_steps.py DATA/spider OUT [--model NAME] [--offset 0] [--runs ...]

Every step has the same prompt. A run whose results are already in OUT is not repeated.
"""

import argparse
import json
from pathlib import Path

import beamkit
from beamkit.scoring.execution.rules import RULES
from beamkit.scoring.execution.verdicts import Gold, Prediction, score_row, summary
from beamkit.sql.catalog import Catalog
from beamkit.sql.limits import QueryLimits
from beamkit.sql.location import Location

LINE = "{correct} of {scored} right ({accuracy:.1f}%), {errors} not run, oracle {oracle_correct}"
RUNS = {
    "greedy": {
        "params": beamkit.BeamParams(beam_width=1, max_tokens=128),
        "grammar": False,
        "rerank": "none",
    },
    "beam": {
        "params": beamkit.BeamParams(beam_width=4, max_tokens=128),
        "grammar": False,
        "rerank": "none",
    },
    "vote": {"params": beamkit.BeamParams(beam_width=4, max_tokens=128)},
}


def questions(spider: Path, offset: int = 0, every: int = 5) -> list[dict]:
    rows = json.loads((spider / "dev.json").read_text())
    return [row for row in rows if (spider / "database" / row["db_id"]).is_dir()][offset::every]


def best_of(entries: list[dict], pool: list[dict]) -> Prediction:
    best = max(entries, key=lambda entry: entry["score"], default={"text": None})
    return Prediction(best["text"], tuple(entry["text"] for entry in pool))


def steps(run: str, row: dict) -> dict[str, Prediction]:
    """The run with the vote keeps every candidate, so the steps before it can be read from it."""
    nbest = row["nbest"]
    final = Prediction(row["prediction"], tuple(entry["text"] for entry in nbest))
    if run != "vote":
        return {run: final}
    first = [entry for entry in nbest if entry["attempt"] == 1]
    running = [entry for entry in nbest if entry["vote"] is not None]
    return {
        "+ grammar": best_of(first, first),
        "+ first that runs": best_of([e for e in running if e["attempt"] == 1], first),
        "+ wider search": best_of(running, nbest),
        "+ vote": final,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("spider", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-360M-Instruct")
    parser.add_argument("--offset", type=int, default=0, help="the first question; 1 to 4 to tune")
    parser.add_argument("--runs", nargs="+", choices=RUNS, default=list(RUNS))
    arguments = parser.parse_args()
    databases, engine = arguments.spider / "database", None
    arguments.out.mkdir(parents=True, exist_ok=True)
    for run in arguments.runs:
        if not (path := arguments.out / f"{run}.jsonl").exists():
            engine = engine or beamkit.load(arguments.model)
            asked = questions(arguments.spider, arguments.offset)
            results = beamkit.text_to_sql(
                asked, databases, model=engine, progress=True, **RUNS[run]
            )
            path.write_text("".join(json.dumps(row) + "\n" for row in results))
        scores: dict[str, list] = {}
        with Catalog(Location(databases), QueryLimits(30, 10**6)) as catalog:
            for index, row in enumerate(map(json.loads, path.read_text().splitlines())):
                gold = Gold(row["query"], row["db_id"])
                for step, guess in steps(run, row).items():
                    score = score_row(index, gold, guess, catalog, RULES["spider"])
                    scores.setdefault(step, []).append(score)
        for step, rows in scores.items():
            print(f"{step:18}", LINE.format(**summary(rows, RULES["spider"])), flush=True)


if __name__ == "__main__":
    main()
