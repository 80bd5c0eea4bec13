"""From a decoding command's options to a job, and from its summary to an exit status."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import typer

from beamkit.cli.engines import starter
from beamkit.cli.options import DataOptions
from beamkit.cli.search_options import ModelOptions, engine_options
from beamkit.params import BeamParams

if TYPE_CHECKING:
    from beamkit.tasks.base import Task

FAILED_ROWS = 3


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
    from beamkit.run.ray_cluster import RayOptions
    from beamkit.run.report import Reporter

    output = None if data.output == Path("-") else data.output
    on_ray = data.workers is not None or data.ray_address is not None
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
        read=ReadOptions(
            limit=data.limit,
            dataset_config=data.dataset_config,
            dataset_split=data.dataset_split,
            format=data.input_format,
            encoding=data.encoding,
            delimiter=data.delimiter,
            quotes=data.quotes,
            header_row=data.header_row,
            sheet=data.sheet,
        ),
        result_prefix=data.result_prefix,
        reference=reference,
        format=data.format,
        also_read=also_read,
        restart=data.restart,
        ray=RayOptions(data.workers, data.ray_address) if on_ray else None,
    )
    reporter = Reporter(data.quiet)
    summary = run_job(job, reporter, starter())
    reporter.close(summary)
    if data.stats is not None:
        with open_output(data.stats) as file:
            file.write(json.dumps(summary.as_json(), indent=2).encode() + b"\n")
    if summary.errors:
        raise typer.Exit(FAILED_ROWS)
