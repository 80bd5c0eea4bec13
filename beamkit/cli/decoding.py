"""From a decoding command's options to a job, and from its summary to an exit status."""

import dataclasses
import json
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import typer

from beamkit.cli.options import DataOptions, ModelOptions, SearchOptions
from beamkit.engines.options import EngineOptions, parse_bytes
from beamkit.errors import UsageError
from beamkit.flat import params_from_flat
from beamkit.params import BeamParams

if TYPE_CHECKING:
    from beamkit.tasks.base import Task

FAILED_ROWS = 3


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
    )


def run(
    task: "Task",
    input: str,
    data: DataOptions,
    model: ModelOptions,
    params: BeamParams,
    reference: Path | None = None,
    also_read: Sequence[str | Path | None] = (),
) -> None:
    engine = engine_options(model)

    from beamkit.data.output import check_output, open_output
    from beamkit.data.readers import ReadOptions
    from beamkit.run.job import Job, run_job
    from beamkit.run.report import Reporter

    output = None if data.output == Path("-") else data.output
    if output is not None:
        check_output(output, also_read)
    if data.stats is not None:
        check_output(data.stats, [input, reference, output, *also_read])
    job = Job(
        task=task,
        input=input,
        output=output,
        model=model.model,
        column=data.column,
        params=params,
        engine=engine,
        read=ReadOptions(data.limit, data.dataset_config, data.dataset_split),
        result_prefix=data.result_prefix,
        reference=reference,
    )
    reporter = Reporter(data.quiet)
    summary = run_job(job, reporter)
    reporter.close(summary)
    if data.stats is not None:
        with open_output(data.stats) as file:
            file.write(json.dumps(summary.as_json(), indent=2).encode() + b"\n")
    if summary.errors:
        raise typer.Exit(FAILED_ROWS)
