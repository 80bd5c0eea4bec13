"""A question and its schema as tokens: fitted to the model's context, with a prefix to share."""

import bisect
import math
from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache
from typing import Any, NamedTuple

from beamkit.errors import RowError
from beamkit.models.info import ModelInfo
from beamkit.sql.grammar import grammar_can_hold
from beamkit.sql.prompt import OPENING_FENCE, Question, fill
from beamkit.sql.relevance import Relevance
from beamkit.sql.schema import Schema
from beamkit.tasks.chat import Chat, literal, refuse_chat_args


class SqlPrompt(NamedTuple):
    tokens: tuple[int, ...]
    shared_tokens: int
    schema: Schema  # as much of it as the prompt shows


def _common(first: tuple[int, ...], second: tuple[int, ...]) -> int:
    pairs = enumerate(zip(first, second, strict=False))
    return next((at for at, (a, b) in pairs if a != b), min(len(first), len(second)))


class SqlPrompter:
    def __init__(
        self,
        info: ModelInfo,
        template: str | None,
        limit: int | None,
        grammar: bool,
        chat_args: Mapping[str, Any] | None = None,
    ):
        info.need_light_tokenizer()
        self._info, self._template, self._limit = info, template, limit or math.inf
        self._grammar = grammar
        self.chat = Chat(info, chat_args) if info.has_chat_template else None
        if self.chat:
            self.chat.check()
        else:
            refuse_chat_args(info, chat_args)
        # Left to itself, a chat model starts with prose. A user's template is sent as it is.
        self._opens = template is None and not info.is_encoder_decoder
        ends_open = (template or "").rstrip().endswith(OPENING_FENCE.strip())
        self.in_fence = self._opens or (ends_open and not self.chat)
        self.opening = OPENING_FENCE * self._opens
        self._relevance = lru_cache(16)(Relevance)
        self._head = lru_cache(256)(self._fixed_head)

    def _encode(self, schema: Schema, question: Question) -> tuple[int, ...]:
        text = fill(self._template, schema, question)
        if chat := self.chat:  # reasoning comes before the opening
            message = chat.user(literal(self._info, text))
            return chat.tokens([message], "" if chat.thinks else self.opening)
        return tuple(self._info.encode(text + f"\n\n{OPENING_FENCE}" * self._opens))

    def _fixed_head(self, schema: Schema) -> tuple[int, ...]:
        """The tokens that no question changes, less the last, which may merge with what follows."""
        first = self._encode(schema, Question("a", "a"))
        return first[: max(_common(first, self._encode(schema, Question("b"))) - 1, 0)]

    def _may_fit(self, schema: Schema) -> bool:
        """Without tokenizing: each column takes a token at least."""
        columns = sum(len(table.columns) for table in schema.tables)
        return columns <= self._limit and (not self._grammar or grammar_can_hold(schema))

    def _fits(self, schema: Schema, question: Question) -> bool:
        return self._may_fit(schema) and len(self._encode(schema, question)) <= self._limit

    def _narrow(self, schema: Schema, question: Question) -> Schema:
        ranking = self._relevance(schema).ranking(question)

        def best(count: int) -> Schema:
            return replace(
                schema, tables=tuple(schema.tables[at] for at in sorted(ranking[:count]))
            )

        # Doubling first, so that a schema of thousands of tables is never tokenized whole.
        most = 1
        while most < len(ranking) and self._fits(best(most), question):
            most *= 2
        counts = range(1, min(most, len(ranking)) + 1)
        if count := bisect.bisect(counts, False, key=lambda n: not self._fits(best(n), question)):
            return best(count)
        (table,) = best(1).tables
        bare = replace(schema, tables=(table.with_samples([()] * len(table.columns), 0),))
        if len(self._encode(bare, question)) > self._limit:
            raise RowError(
                f"The question and its most relevant table, {table.name}, need "
                f"{len(self._encode(bare, question))} tokens, and {self._limit} fit. Raise "
                "--max-prompt-tokens, lower --max-tokens or use a model with a longer context."
            )
        return bare

    def __call__(self, schema: Schema, question: Question) -> SqlPrompt:
        tokens = self._encode(schema, question) if self._may_fit(schema) else ()
        if not 0 < len(tokens) <= self._limit:
            schema = self._narrow(schema, question)
            tokens = self._encode(schema, question)
        return SqlPrompt(tokens, _common(tokens, self._head(schema)), schema)
