"""A question's queries: searching for them, running them, and choosing one."""

from dataclasses import replace
from typing import Any

from beamkit.errors import DataError, RowError, UsageError
from beamkit.formats.columns import Row
from beamkit.formats.results import Outcome
from beamkit.models.info import ModelInfo
from beamkit.models.settings import prompt_limit, resolve_settings
from beamkit.params import MAX_BEAM_WIDTH, BeamParams, DiverseGroups, Sampling
from beamkit.sql.candidates import Candidate, Candidates
from beamkit.sql.catalog import Database
from beamkit.sql.grammar import query_grammar
from beamkit.sql.prompt import FENCE, Question
from beamkit.tasks.chat import Chat
from beamkit.tasks.reasoning import reason_first
from beamkit.tasks.solver import Search, Solver, Solving, entry, text_of
from beamkit.tasks.sql import TextToSql
from beamkit.tasks.sql.prompts import SqlPrompter

_WIDER = 4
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


class SqlSolver(Solver):
    def __init__(self, task: TextToSql, info: ModelInfo, params: BeamParams):
        self._task, self._kept = task, params.n_best
        self.params = _settings(task, info, params)
        room = self.params
        if info.has_chat_template and Chat(info, task.chat_args).thinks:
            room = replace(room, max_tokens=2 * (room.max_tokens or _MAX_TOKENS) + _TAG_TOKENS)
        limits = (prompt_limit(info, room), task.max_prompt_tokens)
        limit = min(filter(None, limits), default=None)
        self._prompter = SqlPrompter(info, task.template, limit, task.grammar, task.chat_args)
        if self._prompter.in_fence and not params.ignore_eos:
            stop = (*self.params.constraints.stop, FENCE)
            self.params = replace(self.params, constraints=replace(params.constraints, stop=stop))
        self._catalog = task.catalog()

    def solve(self, row: Row) -> Solving:
        text, evidence = text_of(row).strip(), row.get("evidence")
        if not text:
            raise RowError("The question is empty.")
        if not isinstance(evidence, str | None):
            raise RowError(f"The row has {evidence!r:.40} as its evidence, which must be text.")
        try:
            database = self._catalog.database(row.get("db_id"))
            return (yield from self._answer(database, Question(text, (evidence or "").strip())))
        except (DataError, UsageError) as error:  # one database's fault; the others go on
            raise RowError(str(error)) from error

    def _answer(self, database: Database, question: Question) -> Solving:
        task, params = self._task, self.params
        prompt = self._prompter(database.schema, question)
        if task.grammar:
            grammar = query_grammar(prompt.schema, self._prompter.in_fence)
            params = replace(params, constraints=replace(params.constraints, grammar=grammar))
        search, flags = Search(prompt.tokens, params, prompt.shared_tokens), list[str]()
        if (chat := self._prompter.chat) and chat.thinks:
            search, flags = yield from reason_first(chat, search, self._prompter.opening)
        checks, width = task.rerank != "none", params.beam_width or 1
        candidates = Candidates(database, checks, isinstance(params.strategy, Sampling))
        groups = params.strategy.groups if isinstance(params.strategy, DiverseGroups) else 1
        wider = min(_WIDER * width, MAX_BEAM_WIDTH // groups * groups)
        for attempt, beams in enumerate(dict.fromkeys([width, wider]), 1):
            own = replace(params, beam_width=beams, n_best=beams)
            (result,) = yield [search._replace(params=own)]
            candidates.add(result.hypotheses, attempt)
            if candidates.any_usable or not checks:
                break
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
            "narrowed": prompt.schema != database.schema,
        }
        return Outcome(best.sql, nbest, flags=tuple(name for name in marks if marks[name]))

    def close(self) -> None:
        self._catalog.close()
