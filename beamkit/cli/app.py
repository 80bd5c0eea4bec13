"""The `beamkit` command, and its exit statuses."""

import functools
import inspect
import warnings
from collections.abc import Callable
from typing import Annotated, Any

import typer

from beamkit.cli import bench, evaluation, serving, sql, tasks
from beamkit.errors import BeamkitError, UsageError
from beamkit.types import VERSION

COULD_NOT_RUN, WRONG_USAGE = 1, 2

app = typer.Typer(
    help="Exact, fast beam search for offline batch translation and text-to-SQL.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _reporting_errors(command: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(command)
    def call(**values: Any) -> None:
        try:
            command(**values)
        except BeamkitError as error:
            typer.echo(f"Error: {error}", err=True)
            raise typer.Exit(
                WRONG_USAGE if isinstance(error, UsageError) else COULD_NOT_RUN
            ) from None

    return call


def _show_version(asked: bool) -> None:
    if asked:
        typer.echo(f"beamkit {VERSION}")
        raise typer.Exit


@app.callback()
def _common(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    pass


_score = typer.Typer(help="Score predictions against references.", no_args_is_help=True)
app.add_typer(_score, name="score")
for _module in (tasks, sql, evaluation, serving, bench):
    for _name, _command in _module.COMMANDS.items():
        _parent = _score if _name.startswith("score ") else app
        # A command whose last argument is `extra` is handed the options that it does not know.
        _open = "extra" in inspect.signature(_command).parameters
        _parent.command(_name.split()[-1], context_settings={"ignore_unknown_options": _open})(
            _reporting_errors(_command)
        )


def main() -> None:
    warnings.formatwarning = lambda message, *_, **__: f"Warning: {message}\n"
    app(prog_name="beamkit")
