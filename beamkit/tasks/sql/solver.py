"""A question's queries: searching for them, running them, and choosing one."""

import math
from collections.abc import Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import replace
from typing import Any, NamedTuple

from beamkit.errors import DataError, RowError, UsageError
from beamkit.formats.columns import Row
from beamkit.formats.results import Outcome
from beamkit.models.info import ModelInfo
from beamkit.models.settings import prompt_limit, resolve_settings
from beamkit.params import MAX_BEAM_WIDTH, BeamParams, DiverseGroups, Sampling
from beamkit.sql.answers import answer
from beamkit.sql.candidates import Candidate, Candidates
from beamkit.sql.catalog import Database
from beamkit.sql.fit import Fit
from beamkit.sql.grammar import Joining, query_grammar
from beamkit.sql.prompt import FENCE, Question
from beamkit.tasks.chat import Chat
from beamkit.tasks.reasoning import reason_first
from beamkit.tasks.solver import Search, Searching, Solver, Solving, entry, text_of
from beamkit.tasks.sql import TextToSql
from beamkit.tasks.sql.prompts import SqlPrompt, SqlPrompter
from beamkit.types import Hypothesis, Result

_WIDER = 4
_QUICK_SECONDS = 1.0
_UNLIKELY = math.log(0.05)
LEAST_SUPPORT = 0.5
# A query's score is its probability, as in the vote. And a generation config's penalties on
# repeats are meant for prose: a query has to repeat its names.
_DEFAULTS = BeamParams(length_penalty=0.0, repetition_penalty=1.0, no_repeat_ngram_size=0)
_MAX_TOKENS = 256
_TAG_TOKENS = 32  # enough for the tags around a model's reasoning, and the fence after it


def _settings(task: TextToSql, info: ModelInfo, asked: BeamParams) -> BeamParams:
    if asked.truncate:
        raise UsageError("--truncate does not apply to SQL: a long schema is narrowed by itself.")
    if task.grammar and asked.constraints.structured:
        raise UsageError("A constraint of your own on the whole query needs --no-grammar.")
    if task.grammar and asked.ignore_eos:
        raise UsageError("--ignore-eos needs --no-grammar: the grammar ends a query with EOS.")
    room = (info.context_length or 4 * _MAX_TOKENS) // 4
    params = asked.over(replace(_DEFAULTS, max_tokens=min(_MAX_TOKENS, room), min_tokens=0))
    # Every beam is a candidate, however few of them are to be written out.
    width = resolve_settings(info, params).beam_width
    return replace(params, beam_width=width, n_best=params.n_best or width)


def _entry(one: Candidate) -> dict[str, Any]:
    extra = {name: getattr(one, name) for name in sorted(TextToSql.extra_fields)}
    return entry(one.hypothesis, text=one.sql, **extra)


def _was_overruled(best: Hypothesis) -> bool:
    """Even the best has an unlikely token: the model may have wanted what the grammar lacks."""
    return min(best.token_logprobs, default=0.0) < _UNLIKELY


class Asked(NamedTuple):
    database: Database
    question: Question
    prompt: SqlPrompt

    def fit(self) -> Fit:
        text = f"{self.question.text} {self.question.evidence}"
        return Fit(text, self.prompt.schema, self.prompt.matches)


class SqlSolver(Solver):
    def __init__(self, task: TextToSql, info: ModelInfo, params: BeamParams):
        self._task, self._kept = task, params.n_best
        self.params = _settings(task, info, params)
        room = self.params
        if info.has_chat_template and Chat(info, task.chat_args).thinks:
            room = replace(room, max_tokens=2 * (room.max_tokens or _MAX_TOKENS) + _TAG_TOKENS)
        limits = (prompt_limit(info, room), task.max_prompt_tokens)
        limit = min(filter(None, limits), default=None)
        self._prompter = SqlPrompter(task, info, limit)
        if self._prompter.in_fence and not params.ignore_eos:
            stop = (*self.params.constraints.stop, FENCE)
            self.params = replace(self.params, constraints=replace(params.constraints, stop=stop))
        # A repair would not keep to what the user has prescribed.
        is_prescribed = params.constraints or params.prefix or task.prefix_column
        self._repairs = task.rerank == "vote" and not is_prescribed
        self._catalog = task.catalog()
        self._thread = ThreadPoolExecutor(1, "beamkit-queries")
        self._judging: Future[None] | None = None

    def asked(self, row: Row) -> Asked:
        text, evidence = text_of(row).strip(), row.get("evidence")
        if not text:
            raise RowError("The question is empty.")
        if not isinstance(evidence, str | None):
            raise RowError(f"The row has {evidence!r:.40} as its evidence, which must be text.")
        question, db_id = Question(text, (evidence or "").strip()), row.get("db_id") or None
        database = self._catalog.database(row.get("db_id"))
        return Asked(database, question, self._prompter(database, db_id, question))

    def solve(self, row: Row) -> Solving:
        try:
            return (yield from self._answer(self.asked(row)))
        except (DataError, UsageError) as error:  # one database's fault; the others go on
            raise RowError(str(error)) from error

    def _judge(self, candidates: Candidates, result: Result, attempt: int) -> Searching[None]:
        """Queries run on a thread. If they are slow, other rows are decoded meanwhile."""
        is_free = self._judging is None or self._judging.done()
        self._judging = future = self._thread.submit(candidates.add, result.hypotheses, attempt)
        if not wait([future], _QUICK_SECONDS * is_free).done:
            yield future
        future.result()

    def _find(self, search: Search, prompt: SqlPrompt, candidates: Candidates) -> Searching[Result]:
        """Fills `candidates`, and gives the last search's result."""
        params, checks = search.params, self._task.rerank != "none"

        def attempt(number: int, beams: int, strict: bool, joins: Joining) -> Searching[Result]:
            own = replace(params, beam_width=beams, n_best=beams)
            if self._task.grammar:
                joins = joins if self._repairs else "needed"
                grammar = query_grammar(prompt.schema, self._prompter.in_fence, strict, joins)
                own = replace(own, constraints=replace(own.constraints, grammar=grammar))
            (result,) = yield [search._replace(params=own)]
            yield from self._judge(candidates, result, number)
            return result

        width = params.beam_width or 1
        groups = params.strategy.groups if isinstance(params.strategy, DiverseGroups) else 1
        wider = min(_WIDER * width, MAX_BEAM_WIDTH // groups * groups)
        # Among tables that were only guessed at, many a column has no way to the others.
        joins: Joining = "optional" if prompt.is_narrowed else "needed"
        result = first = yield from attempt(1, width, strict=True, joins=joins)
        if self._task.grammar and first.hypotheses and _was_overruled(first.hypotheses[0]):
            yield from attempt(2, width, strict=False, joins="optional")
        if (checks or not first.hypotheses) and not candidates.any_usable and wider > width:
            strict = self._repairs or bool(first.hypotheses)
            # At a dead end a model joins tables at random, or for ever. The keys do that better.
            joins = "optional" if first.hypotheses else "none"
            result = yield from attempt(2, wider, strict, joins)
        return result

    def _answer(self, asked: Asked) -> Solving:
        task, database, prompt = self._task, asked.database, asked.prompt
        if task.answers and not database.executes:
            raise RowError(f"{database.location} is a DDL file, which has no rows for --answers.")
        search, flags = Search(prompt.tokens, self.params, prompt.shared_tokens), list[str]()
        if (chat := self._prompter.chat) and chat.thinks:
            search, flags = yield from reason_first(chat, search, self._prompter.opening)
        checks, counted = task.rerank != "none", isinstance(self.params.strategy, Sampling)
        fit = asked.fit() if task.rerank == "vote" else None
        candidates = Candidates(database, checks, counted, fit, task.answers or 0, self._repairs)
        result = yield from self._find(search, prompt, candidates)
        if not (ranked := candidates.ranked(task.rerank)):
            raise RowError(result.error)
        best, nbest = ranked[0], [_entry(one) for one in ranked[: self._kept]]
        if checks and not best.usable:
            verb = "runs" if database.executes else "is valid"
            return Outcome(
                None, nbest, f"No query {verb} ({len(ranked)} tried). The best: {best.message}"
            )
        marks = {
            "cut_off": best.verdict == "cut_off" or "cut_off" in flags,
            "narrowed": prompt.is_narrowed,
            "empty_result": best.is_empty,
            "low_support": best.vote is not None and best.vote < LEAST_SUPPORT,
        }
        rows = answer(best.first_rows) if task.answers and best.first_rows is not None else None
        return Outcome(best.sql, nbest, None, tuple(name for name in marks if marks[name]), rows)

    def flags_of(self, row: Row, entry: Mapping[str, Any]) -> Iterator[str]:
        yield from ["cut_off"] * (entry["verdict"] == "cut_off")
        yield from ["empty_result"] * (entry["rows"] == 0)

    def close(self) -> None:
        self._thread.shutdown(wait=False, cancel_futures=True)
        self._catalog.close()
