"""A question and its schema as tokens: fitted to the model's context, with a prefix to share."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple, cast

from beamkit.errors import RowError
from beamkit.models.info import ModelInfo
from beamkit.sql.catalog import Database
from beamkit.sql.demonstrations import demonstrations
from beamkit.sql.grammar import grammar_can_hold
from beamkit.sql.prompt import OPENING_FENCE, Example, Question, turns
from beamkit.sql.relevance import Relevance, excerpt
from beamkit.sql.schema import Schema, Table
from beamkit.sql.values import Match
from beamkit.tasks.chat import Chat, literal, refuse_chat_args
from beamkit.tasks.sql import TextToSql
from beamkit.tasks.sql.context import Examples, Notes, value_hints

# A larger schema is never shown whole, and each question gets this many of its tables.
_WHOLE_TABLES, _WHOLE_COLUMNS, CHOSEN_TABLES = 40, 600, 12


class SqlPrompt(NamedTuple):
    tokens: tuple[int, ...]
    shared_tokens: int
    schema: Schema  # as much of it as a query may use
    matches: Sequence[Match]
    is_narrowed: bool


def _common(first: tuple[int, ...], second: tuple[int, ...]) -> int:
    pairs = enumerate(zip(first, second, strict=False))
    return next((at for at, (a, b) in pairs if a != b), min(len(first), len(second)))


def _bare(table: Table) -> Table:
    columns = (replace(one, samples=(), labels=(), comment="") for one in table.columns)
    return replace(table, columns=tuple(columns))


class SqlPrompter:
    def __init__(self, task: TextToSql, info: ModelInfo, limit: int | None):
        info.need_light_tokenizer()
        self._task, self._info, self._limit = task, info, limit or math.inf
        self.chat = Chat(info, task.chat_args) if info.has_chat_template else None
        if self.chat:
            self.chat.check()
        else:
            refuse_chat_args(info, task.chat_args)
        # Left to itself, a chat model starts with prose. A user's template is sent as it is.
        self._opens = task.template is None and not info.is_encoder_decoder
        ends_open = (task.template or "").rstrip().endswith(OPENING_FENCE.strip())
        self.in_fence = self._opens or (ends_open and not self.chat)
        self.opening = OPENING_FENCE * self._opens
        self._demonstrates = self._opens and task.demonstrations is not False
        if self.chat and self.chat.thinks:  # answers with no reasoning would teach it to skip that
            self._demonstrates = False
        self._relevance, self._notes = lru_cache(16)(Relevance), lru_cache(256)(Notes)
        examples = cast(Sequence[Example], task.examples or ())  # read by now
        self._examples = lru_cache(256)(lambda *own: Examples(examples, *own))
        self._head = lru_cache(256)(self._fixed_head)

    def _encode(self, schema: Schema, question: Question) -> tuple[int, ...]:
        texts = turns(self._task.template, schema, question)
        if chat := self.chat:  # reasoning comes before the opening
            messages = [
                {**chat.user(literal(self._info, text)), "role": ("user", "assistant")[at % 2]}
                for at, text in enumerate(texts)
            ]
            return chat.tokens(messages, "" if chat.thinks else self.opening)
        return tuple(self._info.encode("\n\n".join(texts) + f"\n\n{OPENING_FENCE}" * self._opens))

    def _fixed_head(self, schema: Schema, examples: tuple[Example, ...]) -> tuple[int, ...]:
        """The tokens that no question changes, less the last, which may merge with what follows."""
        first = self._encode(schema, Question("a", "a", (), examples))
        more = (*examples, *[Example("b", "b")] * bool(self._task.examples))
        second = self._encode(schema, Question("c", "", (), more))
        return first[: max(_common(first, second) - 1, 0)]

    def _holds(self, schema: Schema) -> bool:
        return not self._task.grammar or grammar_can_hold(schema)

    def _hinted(
        self, database: Database, schema: Schema, question: Question
    ) -> tuple[Question, list[Match]]:
        matches = database.values.matches(schema.tables, f"{question.text} {question.evidence}")
        return replace(question, hints=(*question.hints, *value_hints(matches, schema))), matches

    def _whole(self, database: Database, question: Question) -> SqlPrompt | None:
        schema = database.schema
        if len(schema.tables) > _WHOLE_TABLES or not self._holds(schema):
            return None
        if sum(len(table.columns) for table in schema.tables) > _WHOLE_COLUMNS:
            return None
        question, matches = self._hinted(database, schema, question)
        for worked in dict.fromkeys([demonstrations(schema) if self._demonstrates else (), ()]):
            tokens = self._encode(schema, replace(question, examples=(*worked, *question.examples)))
            if len(tokens) <= self._limit:
                shared = _common(tokens, self._head(schema, worked))
                return SqlPrompt(tokens, shared, schema, matches, False)
        return None

    def _narrowed(self, database: Database, question: Question) -> SqlPrompt:
        whole = database.schema
        # The nearest example's query names tables that the question may not.
        said = [question.text, question.evidence, *question.hints]
        text = " ".join([*said, *(one.query for one in question.examples[-1:])])
        ranking = self._relevance(whole).ranking(text, CHOSEN_TABLES)
        for count in range(len(ranking), 0, -1):
            schema = replace(whole, tables=tuple(ranking[:count]))
            hinted, matches = self._hinted(database, schema, question)
            shown = excerpt(whole, schema.tables, text, [match.column for match in matches])
            if len(tokens := self._encode(shown, hinted)) <= self._limit:
                return SqlPrompt(tokens, 0, schema if self._holds(schema) else shown, matches, True)
        shown = replace(shown, tables=tuple(map(_bare, shown.tables)))
        if len(tokens := self._encode(shown, question)) > self._limit:
            raise RowError(
                f"The question and its most relevant table, {ranking[0].name}, need "
                f"{len(tokens)} tokens, and {self._limit} fit. Raise "
                "--max-prompt-tokens, lower --max-tokens or use a model with a longer context."
            )
        return SqlPrompt(tokens, 0, shown, (), True)

    def __call__(self, database: Database, db_id: object, question: Question) -> SqlPrompt:
        """`db_id` chooses among the examples; None takes them all."""
        notes = self._notes(database.schema)(question.text)
        examples = self._examples(database, db_id)(question.text)
        question = replace(question, hints=notes, examples=examples)
        return self._whole(database, question) or self._narrowed(database, question)
