"""From a search's hypotheses to one query: tidy, merge, check, run, vote."""

import contextlib
import hashlib
import heapq
import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from decimal import Decimal
from typing import Literal

from sqlglot import exp

from beamkit.errors import RowError
from beamkit.sql.catalog import Database
from beamkit.sql.dialects import SQLITE
from beamkit.sql.fit import Fit, cost
from beamkit.sql.limits import AnswerRow, Execution, Rows, Status
from beamkit.sql.repair import REPAIRS, repairs
from beamkit.sql.text import tidy
from beamkit.sql.validation import (
    canonical,
    check_names,
    check_reads,
    names_only,
    parse,
    requote_values,
)
from beamkit.sql.visibility import confined, has_star
from beamkit.types import Hypothesis

# `valid` is all that can be said of a query that is not run.
Verdict = Status | Literal["valid", "invalid", "cut_off"]
_USABLE = ("ok", "row_limit", "valid")
_REPAIRABLE = (*_USABLE, "error", "invalid")
_MOST_REPAIRS = 6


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
    tree: exp.Expr | None = None
    first_rows: Rows | None = None
    is_empty: bool = False  # it has no rows, or only nulls
    is_zero: bool = False  # as a count of no rows is
    is_repaired: bool = False
    signs: Counter[str] = field(default_factory=Counter)  # that it does not fit the question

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
    """One question's. With `counted`, hypotheses are samples, and each has the same weight.

    With `fit`, the vote goes by how well each fits the question, and `repairs` join them.
    Each keeps the first `answers` rows of its result.
    """

    def __init__(
        self,
        database: Database,
        execute: bool,
        counted: bool = False,
        fit: Fit | None = None,
        answers: int = 0,
        repairs: bool = True,
    ):
        self._repairs = repairs
        self._database, self._counted, self._fit, self._answers = database, counted, fit, answers
        self._execute = execute and database.executes
        self._found: dict[tuple[str, bool], Candidate] = {}
        self._seen: set[str] = set()

    def add(self, hypotheses: Sequence[Hypothesis], attempt: int) -> None:
        """`hypotheses` come best first."""
        dialect, schema = self._database.dialect, self._database.schema
        # What an earlier search has found counts once.
        new = [one for one in hypotheses if self._counted or one.text not in self._seen]
        self._seen |= {one.text for one in new}
        for hypothesis in new:
            sql = requote_values(tidy(hypothesis.text, dialect), schema)
            cut_off = hypothesis.finish_reason == "length" and not _ended(hypothesis.text)
            candidate = self._candidate(sql, hypothesis, attempt, cut_off)
            candidate.mass = _log_sum(candidate.mass, 0.0 if self._counted else hypothesis.logprob)
        if self._fit and self._repairs:
            self._repair(self._fit, attempt)

    def _repair(self, fit: Fit, attempt: int) -> None:
        """Only the most promising are run, and none that comes of a query that was too costly."""
        found = []
        for source in self._found.values():
            if source.tree and source.attempt == attempt and source.verdict in _REPAIRABLE:
                for made, sql in repairs(source.tree, fit):
                    key, tree = self._key(sql)
                    if tree and (key, False) not in self._found:
                        signs = fit.signs(tree) + Counter(f"repaired_{name}" for name in made)
                        found.append((source.mass - cost(signs, 1), key, source, made, sql))
        best = {one[1]: one for one in sorted(found, key=lambda one: one[0])}
        for *_, source, made, sql in heapq.nlargest(_MOST_REPAIRS, best.values(), lambda x: x[0]):
            # The model did not write it, so it has no tokens.
            hypothesis = replace(source.hypothesis, text=sql, token_ids=[], token_logprobs=[])
            one = self._candidate(sql, hypothesis, attempt, False)
            one.mass, one.is_repaired = source.mass, True
            one.signs.update(f"repaired_{name}" for name in made)
            one.message = one.message or f"Repaired: {'; '.join(REPAIRS[n].said for n in made)}."

    def _key(self, sql: str) -> tuple[str, exp.Expr | None]:
        dialect = self._database.dialect
        try:
            (tree,) = parse(sql, dialect)
            return canonical(tree, dialect), tree
        except Exception:  # sqlglot cannot read it, or cannot write what it read
            return sql, None

    def _candidate(self, sql: str, source: Hypothesis, attempt: int, cut_off: bool) -> Candidate:
        key, tree = self._key(sql)
        if (one := self._found.get((key, cut_off))) is None:
            one = Candidate(sql, source, attempt, "cut_off", "Cut off at --max-tokens.", tree=tree)
            self._found[key, cut_off] = one if cut_off else self._judged(one)
            if one.usable and self._fit:
                one.signs.update(self._fit.signs(tree) if tree else (), empty=one.is_empty)
                one.signs["zero"] += one.is_zero
            if one.usable and tree and self._database.is_confined and has_star(tree):
                # Whoever runs the query elsewhere must not get the hidden columns either.
                with contextlib.suppress(RowError):
                    one.sql = confined(sql, self._database.schema)
        return one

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
            candidate.first_rows = rows.first(self._answers)
            candidate.is_empty = all(cell is None for row in rows for cell in row)
            candidate.is_zero = rows == ((0,),)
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
        chosen = vote(usable, self._counted) if rerank == "vote" else usable[0]
        return [chosen, *(one for one in found if one is not chosen)]


def _ended(text: str) -> bool:
    """Whether the query was complete, and only the talk after it was cut off."""
    return text.count("```") > 1


def doubt_of(usable: Sequence[Candidate]) -> float:
    """A model that is sure of a query that returns rows is believed, whatever its words."""
    masses = (one.mass for one in usable if not one.is_repaired and not one.is_empty)
    return 1 - math.exp(min(max(masses, default=-math.inf), 0))


def vote(usable: Sequence[Candidate], counted: bool = False) -> Candidate:
    """Sets each candidate's `vote`: the share of the weight that is behind its result."""
    doubt = 1.0 if counted else doubt_of(usable)
    weights = [one.mass - cost(one.signs, doubt) for one in usable]
    top = max(weights)
    totals: dict[str | None, float] = defaultdict(float)
    for one, weight in zip(usable, weights, strict=True):
        totals[one.result] += math.exp(weight - top)
    for one in usable:
        one.vote = totals[one.result] / sum(totals.values())
    return max(zip(usable, weights, strict=True), key=lambda pair: (pair[0].vote, pair[1]))[0]
