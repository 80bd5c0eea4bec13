"""Run one scenario of the benchmark."""

import os
import sys
import traceback
from pathlib import Path
from typing import Annotated, Any, Literal, NoReturn

import typer
from typer import Option

from beamkit.cli.options import with_options
from beamkit.engines.base import Engine
from beamkit.engines.options import EngineOptions
from beamkit.errors import BeamkitError, UsageError
from beamkit.formats.output import write_json
from beamkit.models.info import load_info
from beamkit.setting import from_words
from beamkit.types import VERSION
from eval.mlperf.accuracy import describe, score_log
from eval.mlperf.loadgen import Plan, Scenario, make_settings, run_test
from eval.mlperf.system import System, start_without_reuse
from eval.mlperf.workload import encode_prompts, read_samples, run_script

Mode = Literal["performance", "accuracy", "both"]


def _abandon(engine: Engine, error: BaseException) -> NoReturn:
    """LoadGen is still waiting for answers, and would keep the process from ending."""
    if isinstance(error, BeamkitError):
        typer.echo(f"Error: {error}", err=True)
    elif not isinstance(error, KeyboardInterrupt):
        traceback.print_exception(error)
    typer.echo("The test was abandoned, and its logs are incomplete.", err=True)
    try:
        engine.close()
        sys.stdout.flush()
    finally:
        os._exit(130 if isinstance(error, KeyboardInterrupt) else 1)


def run(
    data: Annotated[Path, Option(help="cnn_eval.json.")],
    model: Annotated[str | None, Option(help="A Hugging Face name or a folder.")] = None,
    scenario: Annotated[Scenario, Option()] = "Offline",
    mode: Annotated[Mode, Option()] = "performance",
    tokenizer: Annotated[str | None, Option(help="Default: the model's.")] = None,
    logs: Annotated[Path, Option(help="Logs go in LOGS/SCENARIO/MODE.")] = Path("out/mlperf"),
    user_conf: Annotated[Path | None, Option(exists=True, help="LoadGen's user.conf.")] = None,
    target_qps: Annotated[
        float | None, Option(min=1e-6, help="Server: the load. Else: the rate that you expect.")
    ] = None,
    limit: Annotated[int | None, Option(min=1, help="Shorten: only the first N samples.")] = None,
    seconds: Annotated[float | None, Option(min=0, help="Shorten: the least duration.")] = None,
    queries: Annotated[int | None, Option(min=1, help="Shorten: the fewest queries.")] = None,
    **words: Any,
) -> None:
    """Run MLPerf Inference's GPT-J workload under LoadGen."""
    if model is None:
        raise UsageError("Pass --model: the folder of MLCommons' checkpoint, or any other model.")
    given = from_words(EngineOptions.declared, words)
    options, samples = EngineOptions.build(given), read_samples(data)[:limit]
    plan = Plan(scenario, len(samples), user_conf, target_qps, seconds, queries)
    settings = make_settings(plan)
    info = load_info(model, options.revision)
    words = info if tokenizer is None else load_info(tokenizer)
    prompts = encode_prompts(samples, words)
    with start_without_reuse(info, options) as engine:
        system = System(engine, prompts)
        record = {"format_version": 1, "beamkit_version": VERSION, "model": info.name}
        record |= {**vars(engine.setup), **vars(plan), "shortened": plan.shortened}
        for name in ("performance", "accuracy") if mode == "both" else (mode,):
            folder = logs / scenario / name
            write_json(folder / "beamkit_run.json", record)
            (folder / "accuracy.json").unlink(missing_ok=True)
            try:
                run_test(system, settings, plan, name == "accuracy", folder)
            except BaseException as error:
                _abandon(engine, error)
            if name == "accuracy":
                scores = score_log(folder / "mlperf_log_accuracy.json", samples, words.tokenizer)
                write_json(folder / "accuracy.json", scores)
                typer.echo(describe(scores))
            else:
                summary = (folder / "mlperf_log_summary.txt").read_text()
                typer.echo(summary.partition("\n\n=")[0])
            typer.echo(f"Logs: {folder}", err=True)
    if plan.shortened:
        typer.echo("This run was shortened, so it does not compare with MLPerf results.", err=True)


with_options(run, EngineOptions.declared)

if __name__ == "__main__":
    run_script(run)
