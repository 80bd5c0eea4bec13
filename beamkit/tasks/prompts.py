"""A row's text as a prompt: a template around it, and the model's chat format around that."""

import bisect
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from beamkit.errors import RowError, UnsupportedError, UsageError, first_line
from beamkit.models.info import ModelInfo
from beamkit.models.settings import prompt_limit
from beamkit.params import BeamParams

PLACE = "{text}"


def check_template(template: str | None, place: str = PLACE) -> None:
    if template is not None and template.count(place) != 1:
        raise UsageError(f"A template must have {place} in it, once; got {template!r:.80}.")


def chat_text(info: ModelInfo, messages: Sequence[Mapping[str, Any]]) -> str:
    try:
        return str(
            info.need_tokenizer().apply_chat_template(
                list(messages), tokenize=False, add_generation_prompt=True
            )
        )
    except Exception as error:  # a template may raise anything
        raise RowError(f"The chat template refused the row: {first_line(error)}") from error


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
        prompt = self.template.replace(PLACE, text)
        if self.chat:
            prompt = chat_text(self.info, [{"role": "user", "content": prompt}])
        return tuple(self.info.encode(prompt, special_tokens=not self.chat, limit=limit))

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
