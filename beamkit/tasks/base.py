"""What a task is."""

import json
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Self

from beamkit.errors import UsageError
from beamkit.formats.columns import text_column
from beamkit.params import BeamParams
from beamkit.setting import Setting, Settings

if TYPE_CHECKING:
    from beamkit.formats.files import Files
    from beamkit.formats.source import Source
    from beamkit.models.info import ModelInfo
    from beamkit.tasks.solver import Solver

PLACE = "{text}"


def _template(template: str) -> str:
    if not isinstance(template, str) or template.count(PLACE) != 1:
        raise UsageError(f"A template must have {PLACE} in it, once; got {template!r:.80}.")
    return template


Template = Annotated[str | None, Setting("A prompt with {text} in it.", convert=_template)]


class Task(Settings, ABC):
    """A task's settings, as a frozen dataclass. Its docstring is the command's help."""

    name: ClassVar[str]
    # The kind of score that suits its results.
    score: ClassVar[str] = "exact"
    # What it adds to each hypothesis, with Arrow's names for the types.
    extra_fields: ClassVar[Mapping[str, str]] = {}

    @abstractmethod
    def default_model(self) -> str: ...

    @abstractmethod
    def usual_columns(self) -> Sequence[str]:
        """Names by which the text column is known when several could be it."""

    @abstractmethod
    def solver(self, info: "ModelInfo", params: BeamParams) -> "Solver":
        """Raises for a model or settings that the task cannot work with."""

    def columns(self, source: "Source", column: str | None) -> dict[str, str]:
        """The input's field for each of the task's, which are what `Solver.solve` is given."""
        return {"text": text_column(source, column, self.usual_columns())}

    @property
    def has_answers(self) -> bool:
        """Whether its results have the column `answer`."""
        return False

    def code_page(self) -> str | None:
        """Of the input's language, if the task knows that."""
        return None

    def with_files_read(self, files: "Files") -> Self:
        """The task with the content of each file that it names in place of the name."""
        return self

    def databases(self) -> Sequence[Path]:
        """Files that it reads as it goes."""
        return ()

    def constrained(self, params: BeamParams) -> BeamParams:
        return params

    def added_to_record(self) -> dict[str, Any]:
        """Settings that are recorded only where they are given."""
        return {}


@dataclass(frozen=True, kw_only=True)
class PromptedTask(Task):
    """A task that may put its rows to a chat model."""

    chat_args: Annotated[
        Mapping[str, Any] | None,
        Setting(
            "A variable for the chat template, such as enable_thinking=true.",
            "--chat-arg",
            metavar="NAME=VALUE",
            recorded=False,
        ),
    ] = None

    def added_to_record(self) -> dict[str, Any]:
        # As text, since a journal takes a false value for one that was not given.
        pairs = sorted((self.chat_args or {}).items())
        given = [f"{name}={json.dumps(value, default=str)}" for name, value in pairs]
        return {"chat_args": given} if given else {}
