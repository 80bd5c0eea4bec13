"""Translating each row, sentence by sentence."""

from collections.abc import Sequence
from dataclasses import dataclass

from beamkit.data.results import Outcome
from beamkit.data.source import Row
from beamkit.models.info import ModelInfo
from beamkit.params import BeamParams
from beamkit.tasks.base import Search, Solver, Solving, Task, finished, hypotheses, text_of
from beamkit.tasks.combine import best_combinations
from beamkit.tasks.language_pair import tell
from beamkit.tasks.prompts import Prompter, check_template
from beamkit.text.languages import Language
from beamkit.text.sentences import split_sentences, unsplit


@dataclass(frozen=True)
class Translate(Task):
    name = "translate"

    source: str
    target: str
    split: bool = True
    template: str | None = None

    def __post_init__(self) -> None:
        check_template(self.template)
        self.languages()

    def languages(self) -> tuple[Language, Language]:
        return Language.parse(self.source), Language.parse(self.target)

    def default_model(self) -> str:
        source, target = self.languages()
        return f"Helsinki-NLP/opus-mt-{source.code}-{target.code}"

    def usual_columns(self) -> Sequence[str]:
        source = self.languages()[0]
        names = self.source, source.code, source.name
        return "text", "source", "src", "sentence", *names, f"translation.{source.code}"

    def solver(self, info: ModelInfo, params: BeamParams) -> Solver:
        return _Translator(self, info, params)


class _Translator(Solver):
    def __init__(self, task: Translate, info: ModelInfo, params: BeamParams):
        self._task = task
        self._source, self._target = task.languages()
        told = tell(info, self._source, self._target, task.template)
        self.params = params.over(told.params)
        self._prompter = Prompter(info, self.params, told.template, told.chat, told.source_code)

    def solve(self, row: Row) -> Solving:
        text = text_of(row)
        sentences = split_sentences(text, self._source.code) if self._task.split else unsplit(text)
        if not sentences.parts:  # a model would invent something
            return Outcome(text)
        prompts = [self._prompter(part) for part in sentences.parts]
        results = yield [Search(prompt, self.params) for prompt, _ in prompts]
        lists = [hypotheses(result) for result in results]
        gap = " " if self._target.uses_spaces else ""
        nbest = best_combinations(
            lists,
            max(map(len, lists)),
            lambda parts: sentences.join([p.strip() for p in parts], gap),
        )
        return finished(nbest, [flag for _, flags in prompts for flag in flags])
