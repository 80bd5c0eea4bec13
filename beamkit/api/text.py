"""Translation, summaries and free generation."""

import dataclasses
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import datasets

from beamkit.api.running import Data, Model, run_task
from beamkit.data.terms import read_glossary
from beamkit.params import BeamParams
from beamkit.tasks.generate import Generate
from beamkit.tasks.summarize import Summarize
from beamkit.tasks.translate import Translate


def translate(
    data: Data,
    source: str,
    target: str,
    *,
    model: Model = None,
    params: BeamParams | None = None,
    split: bool = True,
    template: str | None = None,
    protect: bool | None = None,
    glossary: Mapping[str, str] | str | os.PathLike[str] | None = None,
    rerank: str | None = None,
    **options: Any,
) -> datasets.Dataset:
    """Translate each row. The result adds `prediction`, `nbest`, `error` and `flags` to the input.

    `model` is a name, a folder or a loaded engine. `options` are `column`, `result_prefix`,
    `progress`, and those of `beamkit.load`.
    """
    task = Translate(source, target, split, template, protect, rerank=rerank)
    if isinstance(glossary, Mapping):
        task = dataclasses.replace(task, glossary=list(glossary.items()))
    elif glossary is not None:
        task = dataclasses.replace(task, glossary=read_glossary(Path(glossary), task.languages()))
    return run_task(task, data, model, params, **options)


def summarize(
    data: Data,
    *,
    model: Model = None,
    params: BeamParams | None = None,
    template: str | None = None,
    **options: Any,
) -> datasets.Dataset:
    """Summarise each row. The arguments and the result are as for `translate`."""
    return run_task(Summarize(template), data, model, params, **options)


def generate(
    data: Data,
    *,
    model: Model = None,
    params: BeamParams | None = None,
    chat: bool = False,
    template: str | None = None,
    **options: Any,
) -> datasets.Dataset:
    """Continue each row, or answer it if `chat`. The rest is as for `translate`."""
    return run_task(Generate(chat, template), data, model, params, **options)
