"""The grammar's share of decoding time, on Spider questions at width 4.

    python eval/sql/grammar_cost.py DATA/spider [--model NAME] [--databases ...]

A search under the grammar writes other queries than one without, so two runs' times would not
compare. Instead, all that the grammar causes is timed within one run: building and compiling it,
advancing its states, computing its masks and applying them. The share is an upper bound: masks
are applied along with the log-softmax, which is counted too, and the schemas' KV is computed
before the clock starts.
"""

import argparse
import functools
import json
import time
from collections import Counter
from pathlib import Path

import beamkit
from beamkit.constraints.guide import GuideCompiler
from beamkit.search.guides import GuideRules
from beamkit.search.scoring import Scoring
from beamkit.tasks.sql import solver

PARTS = (
    (solver, "query_grammar"),
    (GuideCompiler, "compile"),
    (GuideRules, "consult"),
    (Scoring, "__call__"),
)
SPENT, CALLS = Counter(), Counter()


def timed(owner, name, clock) -> None:
    original = getattr(owner, name)

    @functools.wraps(original)
    def call(*arguments, **settings):
        started = clock()
        try:
            return original(*arguments, **settings)
        finally:
            SPENT[name] += clock() - started
            CALLS[name] += 1

    setattr(owner, name, call)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("spider", type=Path)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-360M-Instruct")
    parser.add_argument("--databases", nargs="+", default=["concert_singer", "car_1", "world_1"])
    parser.add_argument("--every", type=int, default=8, help="take every Nth of their questions")
    parser.add_argument("--cpu-time", action="store_true", help="for one thread on a busy machine")
    arguments = parser.parse_args()
    clock = time.process_time if arguments.cpu_time else time.perf_counter
    rows = json.loads((arguments.spider / "dev.json").read_text())
    rows = [row for row in rows if row["db_id"] in arguments.databases][:: arguments.every]
    engine = beamkit.load(arguments.model)
    ask = functools.partial(
        beamkit.text_to_sql, db=arguments.spider / "database", model=engine, rerank="none"
    )
    firsts = {row["db_id"]: row for row in rows}.values()
    ask(firsts, grammar=False, params=beamkit.BeamParams(beam_width=1, max_tokens=1))

    for owner, name in PARTS:
        timed(owner, name, clock)
    started = clock()
    ask(rows, params=beamkit.BeamParams(beam_width=4, max_tokens=96))
    total, grammar = clock() - started, SPENT.total()
    parts = ", ".join(f"{name} {seconds:.2f} s" for name, seconds in SPENT.items())
    print(f"{len(rows)} questions, {CALLS['consult']} steps, {total:.1f} s: {parts}")
    print(f"The grammar adds at most {grammar / (total - grammar):.1%}.")


if __name__ == "__main__":
    main()
