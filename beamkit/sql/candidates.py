"""From a search's hypotheses to one query: tidy, merge, check, run, vote."""

import hashlib
import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Literal

from beamkit.errors import RowError
from beamkit.sql.catalog import Database
from beamkit.sql.dialects import SQLITE
from beamkit.sql.limits import AnswerRow, Execution, Status
from beamkit.sql.text import tidy
from beamkit.sql.validation import (
    canonical,
    check_names,
    check_reads,
    names_only,
    parse,
    requote_values,
)
from beamkit.types import Hypothesis

# `valid` is all that can be said of a query that is not run.
Verdict = Status | Literal["valid", "invalid", "cut_off"]
_USABLE = ("ok", "row_limit", "valid")


@dataclass
class Candidate:
    """`hypothesis` is the best one that spells this query, and `mass` the probability of all."""

    sql: str
    hypothesis: Hypothesis
    attempt: int
    verdict: Verdict
    message: str | None = None
    rows: int | None = None
    result: str | None = None  # equal for candidates that agree
    mass: float = -math.inf  # a logarithm
    vote: float | None = None

    @property
    def usable(self) -> bool:
        return self.verdict in _USABLE


def _plain(value: object) -> object:
    """1, 1.0 and a sum that is off in its last digit agree."""
    if isinstance(value, float | Decimal):
        whole = math.isfinite(value) and value == int(value)
        return str(int(value)) if whole else f"{float(value):.10g}"
    return str(value) if isinstance(value, int) else repr(value)


def _digest(rows: Iterable[AnswerRow]) -> str:
    """Rows in any order: a vote is on the answer, and the likeliest query for it sets the order."""
    lines = sorted(ascii(tuple(map(_plain, row))) for row in rows)
    return hashlib.sha256("\n".join(lines).encode()).hexdigest()


def run_strictly(database: Database, sql: str) -> Execution:
    """Run it so that a quoted name that is no column is an error, in SQLite too."""
    return database.execute(names_only(sql) if database.dialect is SQLITE else sql)


def _log_sum(first: float, second: float) -> float:
    high, low = max(first, second), min(first, second)
    return high if low == -math.inf else high + math.log1p(math.exp(low - high))


class Candidates:
    """One question's. With `counted`, hypotheses are samples, and each has the same weight."""

    def __init__(self, database: Database, execute: bool, counted: bool = False):
        self._database, self._counted = database, counted
        self._execute = execute and database.executes
        self._found: dict[tuple[str, bool], Candidate] = {}

    def add(self, hypotheses: Sequence[Hypothesis], attempt: int) -> None:
        """`hypotheses` come best first."""
        dialect, schema = self._database.dialect, self._database.schema
        for hypothesis in hypotheses:
            sql = requote_values(tidy(hypothesis.text, dialect), schema)
            try:
                key = ";".join(canonical(tree, dialect) for tree in parse(sql, dialect))
            except Exception:  # sqlglot cannot read it, or cannot write what it read
                key = sql
            cut_off = hypothesis.finish_reason == "length" and not _ended(hypothesis.text)
            if (candidate := self._found.get((key, cut_off))) is None:
                candidate = Candidate(
                    sql, hypothesis, attempt, "cut_off", "Cut off at --max-tokens."
                )
                self._found[key, cut_off] = candidate if cut_off else self._judged(candidate)
            candidate.mass = _log_sum(candidate.mass, 0.0 if self._counted else hypothesis.logprob)

    def _judged(self, candidate: Candidate) -> Candidate:
        database, sql = self._database, candidate.sql
        try:
            if not sql:
                raise RowError("The model wrote no query.")
            try:
                trees = parse(sql, database.dialect)
            except RowError:
                if not self._execute:  # else the database has the last word on its own syntax
                    raise
            else:
                check_reads(trees)
                if not self._execute:
                    check_names(trees[0], database.schema)
        except RowError as error:
            candidate.verdict, candidate.message = "invalid", str(error)
            return candidate
        if not self._execute:
            candidate.verdict, candidate.message, candidate.result = "valid", None, sql
            return candidate
        candidate.verdict, rows, candidate.message = run_strictly(database, sql)
        if candidate.usable:
            candidate.rows, candidate.result = len(rows), _digest(rows)
        return candidate

    @property
    def any_usable(self) -> bool:
        return any(candidate.usable for candidate in self._found.values())

    def ranked(self, rerank: str) -> list[Candidate]:
        """The chosen one first, and the others by the model's score."""
        found = sorted(self._found.values(), key=lambda one: -one.hypothesis.score)
        usable = [one for one in found if one.usable]
        if rerank == "none" or not usable:
            return found
        chosen = _vote(usable) if rerank == "vote" else usable[0]
        return [chosen, *(one for one in found if one is not chosen)]


def _ended(text: str) -> bool:
    """Whether the query was complete, and only the talk after it was cut off."""
    return text.count("```") > 1


def _vote(usable: Sequence[Candidate]) -> Candidate:
    """Sets each candidate's `vote`: the share of probability behind its result."""
    top = max(one.mass for one in usable)
    totals: dict[str | None, float] = defaultdict(float)
    for one in usable:
        totals[one.result] += math.exp(one.mass - top)
    for one in usable:
        one.vote = totals[one.result] / sum(totals.values())
    return max(usable, key=lambda one: (one.vote, one.mass))
