"""`beamkit run`: a recipe's one job, or its sweep."""

import contextlib
import dataclasses
import io
import json
import shlex
import tempfile
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from beamkit.cli.decoding import FAILED_ROWS
from beamkit.cli.engines import keeping_engine
from beamkit.cli.search_options import ModelOptions, SearchOptions, engine_options, search_params
from beamkit.errors import DataError, UsageError

if TYPE_CHECKING:
    from beamkit.cli.recipe import Recipe, Run
    from beamkit.cli.recipe_keys import Keys
    from beamkit.viewer.sweep import Point

_READ_BY_A_SCORE = ("reference", "baseline", "gold")
_SQL_SCORES = {"accuracy": "Accuracy", "oracle_accuracy": "Oracle", "error_rate": "Errors"}


def _parse(keys: "Keys", values: Mapping[str, Any]) -> Any:
    try:
        return keys.command.make_context(f"beamkit {keys.name}", keys.arguments(values))
    except typer.BadParameter as error:
        raise UsageError(error.format_message()) from error


def _invoke(keys: "Keys", values: Mapping[str, Any]) -> int:
    """The exit status of a command that ran to its end. Any other ends the recipe."""
    with _parse(keys, values) as context:
        try:
            keys.command.invoke(context)
        except typer.Exit as exit:
            if exit.exit_code not in (0, FAILED_ROWS):
                raise
            return exit.exit_code
    return 0


def _steps(recipe: "Recipe", run: "Run") -> list[tuple["Keys", Mapping[str, Any]]]:
    score = [(recipe.score.keys, run.score)] if recipe.score and run.score else []
    return [(recipe.job.keys, run.job), *score]


def _validate(recipe: "Recipe", run: "Run") -> None:
    """A mistake in a sweep's last run must not wait for the others to finish."""
    groups: dict[Any, Any] = {SearchOptions: search_params, ModelOptions: engine_options}
    for keys, values in _steps(recipe, run):
        parsed = _parse(keys, values).params
        for group, check in groups.items():
            names = [field.name for field in dataclasses.fields(group)]
            if parsed.keys() >= set(names):
                check(group(**{name: _kept(parsed[name]) for name in names}))


def _kept(value: Any) -> Any:
    """The parser gives a repeatable option that was left out as (), and the command gets None."""
    return None if value == () else value


def _check_score_files(score: Mapping[str, Any]) -> None:
    if not any(score.get(key) for key in ("reference", "reference-column", "gold")):
        raise UsageError("[score] needs a reference, or a reference-column.")
    for key in _READ_BY_A_SCORE:
        value = score.get(key) or []
        for name in map(str, value if isinstance(value, list) else [value]):
            if not name.startswith("hf:") and not Path(name).exists():
                raise DataError(f"There is no file {name}, which [score] needs as its {key}.")


def _quality(keys: "Keys", values: Mapping[str, Any]) -> list[dict[str, Any]]:
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        _invoke(keys, {**values, "json": True})
    report = json.loads(printed.getvalue())
    if "scores" in report:
        return list(report["scores"])
    given = {name: report[key] for key, name in _SQL_SCORES.items() if report[key] is not None}
    return [{"name": name, "score": score} for name, score in given.items()]


def _measure(recipe: "Recipe", run: "Run", scratch: Path) -> "Point":
    from beamkit.viewer.sweep import Point

    keys, job = recipe.job.keys, dict(run.job)
    if "stats" in keys:
        job["stats"] = job.get("stats") or str(scratch / "stats.json")
    started = time.perf_counter()
    _invoke(keys, job)
    stats: dict[str, Any] = {"decode_seconds": time.perf_counter() - started}
    if "stats" in keys:
        stats = json.loads(Path(job["stats"]).read_bytes())
    scores = stats.get("scores") or []
    if recipe.score and run.score:
        scores = _quality(recipe.score.keys, run.score)
    return Point.of(run.varied, job.get("output"), stats, scores)


def _sweep(recipe: "Recipe", runs: Sequence["Run"]) -> int:
    from rich.console import Console

    from beamkit.viewer.sweep import label, sweep_table, write_plot, write_record

    points: list[Point] = []
    record, plot = (recipe.output.with_suffix(f".sweep.{kind}") for kind in ("json", "png"))
    with keeping_engine(), tempfile.TemporaryDirectory() as scratch:
        try:
            for number, run in enumerate(runs, 1):
                if not run.job.get("quiet"):
                    typer.echo(f"Run {number} of {len(runs)}: {label(run.varied)}", err=True)
                points.append(_measure(recipe, run, Path(scratch)))
                write_record(points, record)
        finally:  # the runs that did finish are worth seeing
            if points:
                Console(highlight=False, markup=False).print(sweep_table(points))
                write_plot(points, recipe.path.stem, plot)
                typer.echo(f"Wrote {record} and {plot}.", err=True)
    return FAILED_ROWS if any(point.errors for point in points) else 0


def run(
    context: typer.Context,
    recipe: Annotated[Path, Argument(metavar="RECIPE", help="A TOML file: see docs/recipes.md.")],
    dry_run: Annotated[
        bool, Option("--dry-run", help="Check the recipe and print its commands.")
    ] = False,
    extra: Annotated[
        list[str] | None,
        Argument(metavar="[--KEY VALUE]...", help="Changes to the recipe. Repeat one to sweep it."),
    ] = None,
) -> None:
    """Run a recipe. A list of values makes a sweep, which ends in a table and a plot."""
    from beamkit.cli.recipe import load_recipe

    if str(recipe).startswith("--"):
        raise UsageError(f"Name the recipe first: beamkit run RECIPE {recipe} ...")
    loaded = load_recipe(recipe, extra or (), context.find_root().command)
    runs = loaded.runs()
    for one in runs:
        _validate(loaded, one)
    if dry_run:
        for keys, values in (step for one in runs for step in _steps(loaded, one)):
            typer.echo(f"beamkit {keys.name} {shlex.join(keys.arguments(values))}")
        return
    if runs[0].score:
        _check_score_files(runs[0].score)
    if loaded.swept:
        raise typer.Exit(_sweep(loaded, runs))
    raise typer.Exit(max([_invoke(*step) for step in _steps(loaded, runs[0])]))
