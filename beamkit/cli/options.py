"""The options that the decoding commands share, in groups."""

import dataclasses
import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import typer

from beamkit.engines.options import DTYPES, ENGINES


def _option(panel: str) -> Callable[..., Any]:
    def make(help: str, *names: str, **settings: Any) -> Any:
        return typer.Option(
            *names, help=help, rich_help_panel=panel, show_default=False, **settings
        )

    return make


_data, _model = _option("Input and output"), _option("Model")
_search, _rule, _strategy = _option("Search"), _option("Constraints"), _option("Strategies")

Input = Annotated[
    str,
    typer.Argument(
        metavar="INPUT",
        help="A text, JSON, JSONL, Parquet or Arrow file, a saved dataset, hf:NAME, or -.",
    ),
]


@dataclass(frozen=True)
class DataOptions:
    output: Annotated[
        Path | None,
        _data("A .txt, .jsonl, .parquet or .arrow file. Default: stdout.", "--output", "-o"),
    ] = None
    column: Annotated[str | None, _data("The column with the text, such as translation.en.")] = None
    limit: Annotated[int | None, _data("Take only the first N rows.", min=0)] = None
    dataset_config: Annotated[str | None, _data("The configuration of an hf: dataset.")] = None
    dataset_split: Annotated[str | None, _data("The split of a dataset that has several.")] = None
    result_prefix: Annotated[str, _data("Put this before the result columns' names.")] = ""
    stats: Annotated[Path | None, _data("Write counts, times and scores here, as JSON.")] = None
    quiet: Annotated[bool, _data("Print only failures and scores.", "--quiet", "-q")] = False


@dataclass(frozen=True)
class ModelOptions:
    model: Annotated[str | None, _model("A Hugging Face name or a folder.")] = None
    revision: Annotated[str | None, _model("A branch, tag or commit of the model.")] = None
    lora: Annotated[str | None, _model("A PEFT LoRA adapter's name or folder.")] = None
    engine: Annotated[str, _model(f"One of {', '.join(ENGINES)}.")] = "auto"
    device: Annotated[str | None, _model("A torch device. Default: the accelerator, if any.")] = (
        None
    )
    dtype: Annotated[str | None, _model(f"One of {', '.join(DTYPES)}.")] = None
    memory_budget: Annotated[str | None, _model("Memory for KV, such as 4GB.")] = None
    max_rows: Annotated[int | None, _model("The most beams in one step.")] = None
    vllm_arg: Annotated[
        list[str] | None, _model("An argument for vllm.LLM. Repeatable.", metavar="NAME=VALUE")
    ] = None


@dataclass(frozen=True)
class SearchOptions:
    """Named as in `beamkit.flat`, except for the few that `cli.decoding` converts."""

    beam_width: Annotated[int | None, _search("Beams to keep. Default: the model's, or 4.")] = None
    n_best: Annotated[int | None, _search("Hypotheses to return for each row.")] = None
    max_tokens: Annotated[int | None, _search("The most tokens to generate, EOS included.")] = None
    min_tokens: Annotated[int | None, _search("Tokens to generate before EOS is allowed.")] = None
    length_penalty: Annotated[float | None, _search("score = logprob / length ** this.")] = None
    early_stopping: Annotated[
        bool | None,
        _search("Stop once a full beam has finished.", "--early-stopping/--no-early-stopping"),
    ] = None
    no_repeat_ngram_size: Annotated[int | None, _search("No n-gram twice; 0 is off.")] = None
    repetition_penalty: Annotated[float | None, _search("Above 1, repeats cost more.")] = None
    temperature: Annotated[float | None, _search("Divides the logits; 0 means 1.")] = None
    ignore_eos: Annotated[bool, _search("Always generate max-tokens.", "--ignore-eos")] = False
    prefix: Annotated[str | None, _search("Text that every output starts with.")] = None
    truncate: Annotated[bool, _search("Cut an input that is too long.", "--truncate")] = False

    required_phrases: Annotated[
        list[str] | None, _rule("A phrase that must appear. Repeatable.", "--require")
    ] = None
    banned_words: Annotated[
        list[str] | None, _rule("A word that must not appear. Repeatable.", "--ban")
    ] = None
    stop: Annotated[list[str] | None, _rule("End the text before this. Repeatable.")] = None
    token_bias: Annotated[
        list[str] | None, _rule("Add to a token's log-probability. Repeatable.", metavar="ID=BIAS")
    ] = None

    beam_groups: Annotated[int | None, _strategy("Diverse search in this many groups.")] = None
    diversity_penalty: Annotated[float | None, _strategy("For an earlier group's token.")] = None
    prune_threshold: Annotated[float | None, _strategy("Drop beams this far behind.")] = None
    max_per_parent: Annotated[int | None, _strategy("The most children of one beam.")] = None
    fan_out: Annotated[bool, _strategy("Distinct first tokens, then greedy.", "--fan-out")] = False
    sample: Annotated[bool, _strategy("Draw beam-width samples.", "--sample")] = False
    seed: Annotated[int | None, _strategy("For --sample. Default: 0.")] = None
    top_k: Annotated[int | None, _strategy("For --sample.")] = None
    top_p: Annotated[float | None, _strategy("For --sample.")] = None


def with_option_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer each field of a dataclass parameter as an option, and rebuild it for the call."""
    own = inspect.signature(command).parameters
    groups: dict[str, Any] = {
        name: p.annotation for name, p in own.items() if dataclasses.is_dataclass(p.annotation)
    }
    flat = [p for name, p in own.items() if name not in groups]
    for group in groups.values():
        flat += inspect.signature(group).parameters.values()

    @functools.wraps(command)
    def call(**values: Any) -> None:
        for name, group in groups.items():
            values[name] = group(**{f.name: values.pop(f.name) for f in dataclasses.fields(group)})
        command(**values)

    keywords = [p.replace(kind=inspect.Parameter.KEYWORD_ONLY) for p in flat]
    call.__signature__ = inspect.Signature(keywords)  # type: ignore[attr-defined]
    call.__annotations__ = {p.name: p.annotation for p in flat}
    return call
