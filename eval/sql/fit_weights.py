"""The weights of beamkit/sql/fit.py, and what each way of choosing adds, from saved n-best lists.

    python eval/sql/fit_weights.py DATA/spider/database RESULTS.jsonl... [--fit]

The results are those of spider_steps.py. Fit only on its offsets 1 and 3. The weights make the
right candidates as likely as they can, and are checked on databases that were left out. The gold
queries stand in for a strong model's, which the repairs must not spoil.
"""

import argparse
import contextlib
import json
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from beamkit import Hypothesis
from beamkit.scoring.execution.rules import RULES
from beamkit.scoring.execution.verdicts import Gold, Prediction, score_row
from beamkit.sql import fit
from beamkit.sql.candidates import Candidate, Candidates, doubt_of, vote
from beamkit.sql.catalog import Catalog
from beamkit.sql.limits import QueryLimits
from beamkit.sql.location import Location

Judged = list[tuple[Candidate, bool]]  # a question's usable candidates, and whether each is right
# Small data: each weight is pulled toward its present value, and none may reward a misfit.
PULL = 1.0


def judged(rows: Iterable[dict], databases: Path, rule: str = "spider") -> list[Judged]:
    lists = []
    with Catalog(Location(databases), QueryLimits(5, 10**5), samples=2, notes=()) as catalog:
        for row in rows:
            database, text = catalog.database(row.get("db_id")), row["question"]
            text = f"{text} {row.get('evidence') or ''}"
            matches = database.values.matches(database.schema.tables, text)
            found = Candidates(database, True, fit=fit.Fit(text, database.schema, matches))
            own = [one for one in row["nbest"] if one["token_ids"]]
            found.add([Hypothesis(*map(one.get, Hypothesis.__annotations__)) for one in own], 1)
            gold, verdicts = Gold(row.get("query") or row["SQL"], row.get("db_id")), []
            for one in filter(lambda one: one.usable, found.ranked("none")):
                score = score_row(0, gold, Prediction(one.sql), catalog, RULES[rule])
                verdicts.append((one, bool(score.correct)))
            lists.append(verdicts)
    return lists


def as_gold(row: dict) -> dict:
    """As if a model had written the gold query, and given it even odds."""
    best = Hypothesis(row.get("query") or row["SQL"], -0.7, -0.7, [0], [-0.7], "stop")
    return row | {"nbest": [vars(best)]}


def _counts(own: Judged, names: list[str]) -> np.ndarray:
    """[candidates, signs], each as far as it counts in the vote."""
    doubt = doubt_of([one for one, _ in own])
    shares = [1.0 if name.startswith("repaired") else doubt for name in names]
    return np.array([[one.signs[name] for name in names] for one, _ in own]) * shares


def fitted(lists: list[Judged], names: list[str]) -> dict[str, float]:
    cases = [
        (
            np.array([one.mass for one, _ in own]),
            _counts(own, names),
            np.array([right for _, right in own]),
        )
        for own in lists
        if len({right for _, right in own}) == 2
    ]
    weights = prior = np.array([fit.WEIGHTS.get(name, 1.0) for name in names])
    for _ in range(150):
        slope = PULL * (prior - weights)
        for masses, signs, right in cases:
            shares = np.exp(masses - signs @ weights)
            slope += (shares / shares.sum() - shares * right / shares[right].sum()) @ signs
        weights = np.maximum(weights + 0.05 * slope, 0)
    return dict(zip(names, weights.round(1).tolist(), strict=True))


@contextlib.contextmanager
def weighing(weights: dict[str, float]):
    kept, fit.WEIGHTS = fit.WEIGHTS, weights
    yield
    fit.WEIGHTS = kept


def right(lists: list[Judged], weights: dict[str, float], repairs: bool = True) -> int:
    count = 0
    with weighing(weights):
        for own in filter(
            None, ([x for x in own if repairs or not x[0].is_repaired] for own in lists)
        ):
            chosen = vote([one for one, _ in own])
            count += next(is_right for one, is_right in own if one is chosen)
    return count


def steps(lists: list[Judged], weights: dict[str, float]) -> dict[str, int]:
    written = [[is_right for one, is_right in own if not one.is_repaired] for own in lists]
    return {
        "first that runs": sum(own[0] for own in written if own),
        "+ vote": right(lists, {}, False),
        "+ empty results": right(lists, {"empty": weights.get("empty", 0)}, False),
        "+ fit": right(lists, weights, False),
        "+ repairs": right(lists, weights),
        "in the list": sum(map(any, written)),
        "with repairs": sum(any(is_right for _, is_right in own) for own in lists),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("databases", type=Path)
    parser.add_argument("results", type=Path, nargs="+")
    parser.add_argument("--fit", action="store_true")
    parser.add_argument("--rule", default="spider", choices=RULES)
    arguments = parser.parse_args()
    rows = [json.loads(line) for path in arguments.results for line in path.open()]
    lists, weights = judged(rows, arguments.databases, arguments.rule), fit.WEIGHTS
    golds = judged(map(as_gold, rows), arguments.databases, arguments.rule)
    if arguments.fit:
        # Some gold queries misspell a value, which is rightly repaired.
        golds = [own for own in golds if not any(c.signs["value_not_stored"] for c, _ in own)]
        names = sorted({name for own in lists for one, _ in own for name in one.signs})
        print(weights := fitted(lists + golds, names))
        ids, held_out = sorted({row["db_id"] for row in rows}), 0
        for fold in (ids[at::4] for at in range(4)):
            parts = {True: [], False: []}
            for row, own in zip(rows, lists, strict=True):
                parts[row["db_id"] in fold].append(own)
            held_out += right(parts[True], fitted(parts[False], names))
        print(f"On databases that were left out of the fit: {held_out}")
    print(f"Of {len(rows)}: {steps(lists, weights)}")
    print(f"Of {len(golds)} gold queries, {right(golds, weights)} stay right.")


if __name__ == "__main__":
    main()
