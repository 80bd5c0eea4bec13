"""A row's text as a prompt: a template around it, and the model's chat format around that."""

import bisect
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from beamkit.errors import RowError, UnsupportedError
from beamkit.formats.columns import Row
from beamkit.formats.results import Outcome
from beamkit.models.info import ModelInfo
from beamkit.models.settings import prompt_limit
from beamkit.params import BeamParams
from beamkit.tasks.base import PLACE
from beamkit.tasks.chat import chat_tokens, literal
from beamkit.tasks.solver import Search, Solver, Solving, finished, hypotheses, text_of
from beamkit.text.sentences import has_words
from beamkit.text.suspect import suspicions


@dataclass(frozen=True)
class Prompter:
    info: ModelInfo
    params: BeamParams
    template: str = PLACE
    chat: bool = False
    source_code: str | None = None  # for tokenizers that mark the source's language themselves

    def __post_init__(self) -> None:
        self.info.need_tokenizer()
        if self.chat and not self.info.has_chat_template:
            raise UnsupportedError(f"{self.info.name} has no chat template. Leave out --chat.")

    @cached_property
    def unknown_id(self) -> int | None:
        """The token for what the vocabulary lacks, unless it serves as another token too."""
        tokenizer = self.info.tokenizer
        others = (tokenizer.bos_token_id, tokenizer.eos_token_id, tokenizer.pad_token_id)
        return None if tokenizer.unk_token_id in others else tokenizer.unk_token_id

    def _encode(self, text: str, limit: int | None = None) -> tuple[int, ...]:
        if self.source_code and self.info.tokenizer.src_lang != self.source_code:
            self.info.tokenizer.src_lang = self.source_code
        if self.chat:
            content = self.template.replace(PLACE, literal(self.info, text))
            return chat_tokens(self.info, [{"role": "user", "content": content}])
        return tuple(self.info.encode(self.template.replace(PLACE, text), limit=limit))

    def fits(self, text: str) -> bool:
        limit = prompt_limit(self.info, self.params)
        return limit is None or len(self._encode(text)) <= limit

    def __call__(self, text: str) -> tuple[tuple[int, ...], list[str]]:
        """The prompt, and a flag if the text was cut to fit. What surrounds it is never cut."""
        tokens, limit = self._encode(text), prompt_limit(self.info, self.params)
        if limit is None or len(tokens) <= limit or not self.params.truncate:
            return tokens, []
        if len(self._encode("")) >= limit:
            raise RowError(f"The prompt around the text leaves it none of the {limit} tokens.")
        if self.template.endswith(PLACE) and not self.chat:
            return self._encode(text, limit), ["truncated"]
        kept = bisect.bisect(range(len(text)), False, key=lambda end: not self.fits(text[:end]))
        return self._encode(text[: kept - 1]), ["truncated"]


class PromptSolver(Solver):
    """One search for each row."""

    def __init__(self, prompter: Prompter):
        self._prompter, self.params = prompter, prompter.params

    def _conversation(self, messages: list[Mapping[str, str]]) -> tuple[int, ...]:
        info = self._prompter.info
        if not all(
            isinstance(one, Mapping) and {"role", "content"} <= set(one) for one in messages
        ):
            raise RowError("Each message of a conversation needs a role and a content.")
        if self._prompter.template != PLACE:
            raise RowError("A template applies to a text, and this row is a conversation.")
        tokens = chat_tokens(info, literal(info, messages))
        if len(tokens) > (limit := prompt_limit(info, self.params) or len(tokens)):
            raise RowError(f"The conversation has {len(tokens)} tokens; {limit} fit. Shorten it.")
        return tokens

    def solve(self, row: Row) -> Solving:
        flags: list[str] = []
        if self._prompter.chat and isinstance(row["text"], list):
            prompt = self._conversation(row["text"])
        else:
            prompt, flags = self._prompter(text_of(row))
        (result,) = yield [Search(prompt, self.params)]
        nbest = hypotheses(result)
        if not self.params.constraints.structured:
            flags += suspicions(str(row["text"]), nbest[0].text)
        return finished(nbest, flags)


class SummarySolver(PromptSolver):
    def solve(self, row: Row) -> Solving:
        if not has_words(text := text_of(row)):  # a model would invent something
            return Outcome(text)
        return (yield from super().solve(row))
