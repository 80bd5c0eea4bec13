"""The `beamkit` command, and its exit statuses."""

import functools
import warnings
from collections.abc import Callable
from typing import Annotated, Any

import typer

from beamkit.cli import tasks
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


for _command in (tasks.translate, tasks.summarize, tasks.generate):
    app.command()(_reporting_errors(_command))


def main() -> None:
    warnings.formatwarning = lambda message, *_, **__: f"Warning: {message}\n"
    app(prog_name="beamkit")
