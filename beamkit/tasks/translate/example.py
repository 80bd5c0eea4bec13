"""Showing a chat model how a similar sentence was translated, as an earlier turn."""

from typing import NamedTuple

from beamkit.models.settings import prompt_limit
from beamkit.tasks.base import PLACE
from beamkit.tasks.chat import literal
from beamkit.tasks.prompts import Prompter


class Example(NamedTuple):
    source: str
    target: str


def prompt_after(prompter: Prompter, example: Example, text: str) -> tuple[int, ...] | None:
    """None for a model that does not chat, or that has no room for the example."""
    if (chat := prompter.chat_format) is None:
        return None
    info = prompter.info
    first, second = (
        chat.user(prompter.template.replace(PLACE, literal(info, one)))
        for one in (example.source, text)
    )
    answer = {"role": "assistant", "content": literal(info, example.target)}
    tokens, limit = chat.tokens([first, answer, second]), prompt_limit(info, prompter.params)
    return tokens if limit is None or len(tokens) <= limit else None
