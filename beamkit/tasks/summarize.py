"""Summarising each row."""

from collections.abc import Sequence
from dataclasses import dataclass

from beamkit.data.results import Outcome
from beamkit.data.source import Row
from beamkit.errors import UnsupportedError
from beamkit.models.info import ModelInfo
from beamkit.params import BeamParams
from beamkit.tasks.base import Solver, Solving, Task, text_of
from beamkit.tasks.generate import PromptSolver
from beamkit.tasks.prompts import PLACE, Prompter, check_template
from beamkit.text.sentences import has_words

_CHAT_TEMPLATE = "Summarize the following text in a few sentences.\n\n{text}"


class _SummarySolver(PromptSolver):
    def solve(self, row: Row) -> Solving:
        if not has_words(text := text_of(row)):  # a model would invent something
            return Outcome(text)
        return (yield from super().solve(row))


@dataclass(frozen=True)
class Summarize(Task):
    name = "summarize"

    template: str | None = None

    def __post_init__(self) -> None:
        check_template(self.template)

    def default_model(self) -> str:
        return "facebook/bart-large-cnn"

    def usual_columns(self) -> Sequence[str]:
        return "article", "document", "text", "input"

    def _template(self, info: ModelInfo) -> str:
        if info.is_encoder_decoder:
            tasks = getattr(info.config, "task_specific_params", None) or {}
            return str(tasks.get("summarization", {}).get("prefix", "")) + PLACE
        if info.has_chat_template:
            return _CHAT_TEMPLATE
        raise UnsupportedError(
            f"{info.name} is no instruction model, so it needs a prompt that makes it summarise. "
            "Pass one, such as --template '{text} TL;DR:'."
        )

    def solver(self, info: ModelInfo, params: BeamParams) -> Solver:
        chat = info.has_chat_template and not info.is_encoder_decoder
        return _SummarySolver(Prompter(info, params, self.template or self._template(info), chat))
