"""The decoding commands."""

import dataclasses
from pathlib import Path
from typing import Annotated

from typer import Option

from beamkit.cli.decoding import run
from beamkit.cli.options import DataOptions, Input, with_option_groups
from beamkit.cli.search_options import ModelOptions, SearchOptions, search_params

Template = Annotated[str | None, Option(help="A prompt with {text} in it.", show_default=False)]


def _read(path: Path | None) -> str | None:
    from beamkit.data.lines import read_lines

    return None if path is None else "\n".join(read_lines(str(path)))


@with_option_groups
def translate(
    input: Input,
    source: Annotated[str, Option("--from", help="The input's language, such as en or English.")],
    target: Annotated[str, Option("--to", help="The language to translate into.")],
    data: DataOptions,
    setup: ModelOptions,
    search: SearchOptions,
    split: Annotated[bool, Option(help="Translate a row sentence by sentence.")] = True,
    reference: Annotated[
        Path | None, Option(help="Reference translations, one a line: prints BLEU and chrF.")
    ] = None,
    glossary: Annotated[
        Path | None, Option(help="A table of terms and the translations that they must get.")
    ] = None,
    rerank: Annotated[
        str | None, Option(help="mbr: choose by chrF consensus among the beam.", show_default=False)
    ] = None,
    protect: Annotated[
        bool | None,
        Option(
            "--protect/--no-protect",
            help="Keep placeholders, tags, URLs and characters that the model lacks. Default: on.",
            show_default=False,
        ),
    ] = None,
    template: Template = None,
) -> None:
    """Translate each row. The default model is Helsinki-NLP/opus-mt-FROM-TO."""
    params = search_params(search)

    from beamkit.data.terms import read_glossary
    from beamkit.tasks.translate import Translate

    task = Translate(source, target, split, template, protect, rerank=rerank)
    if glossary is not None:
        task = dataclasses.replace(task, glossary=read_glossary(glossary, task.languages()))
    run(task, input, data, setup, params, reference, also_read=[glossary])


@with_option_groups
def summarize(
    input: Input,
    data: DataOptions,
    setup: ModelOptions,
    search: SearchOptions,
    template: Template = None,
) -> None:
    """Summarise each row. The default model is facebook/bart-large-cnn."""
    params = search_params(search)

    from beamkit.tasks.summarize import Summarize

    run(Summarize(template), input, data, setup, params)


@with_option_groups
def generate(
    input: Input,
    data: DataOptions,
    setup: ModelOptions,
    search: SearchOptions,
    chat: Annotated[bool, Option("--chat", help="Send each row as a chat message.")] = False,
    template: Template = None,
    choices: Annotated[Path | None, Option(help="The allowed outputs, one a line.")] = None,
    regex: Annotated[str | None, Option(help="The whole output must match this.")] = None,
    json_schema: Annotated[Path | None, Option(help="The output is JSON of this schema.")] = None,
    grammar: Annotated[Path | None, Option(help="The output follows this Lark grammar.")] = None,
) -> None:
    """Continue each row. The default model is HuggingFaceTB/SmolLM2-360M-Instruct."""
    listed = _read(choices)
    params = search_params(
        search,
        choices=None if listed is None else [line for line in listed.split("\n") if line.strip()],
        regex=regex,
        json_schema=_read(json_schema),
        grammar=_read(grammar),
    )

    from beamkit.tasks.generate import Generate

    files = (choices, json_schema, grammar)
    run(Generate(chat, template), input, data, setup, params, also_read=files)


COMMANDS = {"translate": translate, "summarize": summarize, "generate": generate}
