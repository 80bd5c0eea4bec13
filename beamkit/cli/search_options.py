"""The options that choose the model, the engine and the search."""

import dataclasses
import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any

from beamkit.cli.options import panel_option
from beamkit.engines.options import DTYPES, ENGINES, EngineOptions, parse_bytes
from beamkit.errors import UsageError
from beamkit.flat import params_from_flat
from beamkit.params import BeamParams

_model, _search = panel_option("Model"), panel_option("Search")
_rule, _strategy = panel_option("Constraints"), panel_option("Strategies")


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
    screen: Annotated[
        int | None, _model("Lossy: rank tokens in int8, and redo this many exactly, such as 16.")
    ] = None
    memory_budget: Annotated[str | None, _model("Memory for KV, such as 4GB.")] = None
    max_rows: Annotated[int | None, _model("The most beams in one step.")] = None
    vllm_arg: Annotated[
        list[str] | None, _model("An argument for vllm.LLM. Repeatable.", metavar="NAME=VALUE")
    ] = None
    base_url: Annotated[str | None, _model("The remote engine's endpoint.")] = None
    served_model: Annotated[str | None, _model("Its name for the model, if not --model.")] = None
    concurrency: Annotated[int | None, _model("Calls to it at once. Default: 16.")] = None


@dataclass(frozen=True)
class SearchOptions:
    """Named as in `beamkit.flat`, except for the few that `search_params` converts."""

    beam_width: Annotated[int | None, _search("Beams to keep. Default: the model's, or 4.")] = None
    n_best: Annotated[int | None, _search("Hypotheses to return for each row.")] = None
    max_tokens: Annotated[int | None, _search("The most tokens to generate, EOS included.")] = None
    min_tokens: Annotated[int | None, _search("Tokens to generate before EOS is allowed.")] = None
    length_penalty: Annotated[float | None, _search("score = logprob / length ** this.")] = None
    length_normalization: Annotated[
        str | None, _search("power, or wu, which takes (5 + length) / 6 for the length.")
    ] = None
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


def _pairs(option: str, items: Sequence[str] | None) -> dict[str, Any]:
    """NAME=VALUE items, with each value read as JSON where it is JSON."""
    pairs = {}
    for item in items or ():
        name, equals, value = item.partition("=")
        if not (name and equals):
            raise UsageError(f"{option} takes NAME=VALUE; got {item!r}.")
        try:
            pairs[name] = json.loads({"True": "true", "False": "false"}.get(value, value))
        except ValueError:
            pairs[name] = value
    return pairs


def search_params(search: SearchOptions, **more: Any) -> BeamParams:
    try:
        bias = {int(t): float(v) for t, v in _pairs("--token-bias", search.token_bias).items()}
    except (TypeError, ValueError) as error:
        raise UsageError("--token-bias takes a token id and a number, such as 42=-5.") from error
    return params_from_flat(dataclasses.asdict(search) | {"token_bias": bias} | more)


def engine_options(model: ModelOptions) -> EngineOptions:
    vllm_args = _pairs("--vllm-arg", model.vllm_arg)
    return EngineOptions(
        engine=model.engine,
        device=model.device,
        dtype=model.dtype,
        lora=model.lora,
        revision=model.revision,
        memory_budget=None if model.memory_budget is None else parse_bytes(model.memory_budget),
        max_rows=model.max_rows,
        vllm_args={name.replace("-", "_"): value for name, value in vllm_args.items()},
        base_url=model.base_url,
        screen=model.screen,
        served_model=model.served_model,
        concurrency=model.concurrency,
    )
