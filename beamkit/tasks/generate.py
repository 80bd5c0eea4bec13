"""Continuing a prompt, or answering it as a chat message."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from beamkit.data.source import Row
from beamkit.errors import RowError
from beamkit.models.info import ModelInfo
from beamkit.models.settings import prompt_limit
from beamkit.params import BeamParams
from beamkit.tasks.base import Search, Solver, Solving, Task, finished, hypotheses, text_of
from beamkit.tasks.prompts import PLACE, Prompter, chat_text, check_template
from beamkit.text.suspect import suspicions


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
        tokens = tuple(info.encode(chat_text(info, messages), special_tokens=False))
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


@dataclass(frozen=True)
class Generate(Task):
    name = "generate"

    chat: bool = False
    template: str | None = None

    def __post_init__(self) -> None:
        check_template(self.template)

    def default_model(self) -> str:
        return "HuggingFaceTB/SmolLM2-360M-Instruct"

    def usual_columns(self) -> Sequence[str]:
        return "prompt", "text", "input", "question", "messages"

    def solver(self, info: ModelInfo, params: BeamParams) -> Solver:
        return PromptSolver(Prompter(info, params, self.template or PLACE, self.chat))
