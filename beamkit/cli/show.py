"""`beamkit show`."""

from typing import Annotated

from typer import Argument, Option

_TERMINAL_ROWS = 20


def show(
    results: Annotated[
        str, Argument(metavar="RESULTS", help="A .jsonl, .parquet or .arrow result.")
    ],
    sort: Annotated[str, Option(help="By row, confidence or flags: the worst first.")] = "row",
    limit: Annotated[
        int | None, Option(min=0, help=f"Rows to show. Default: {_TERMINAL_ROWS}; all in HTML.")
    ] = None,
    row: Annotated[list[int] | None, Option(help="Show this row, from 1. Repeatable.")] = None,
    model: Annotated[str | None, Option(help="The model whose tokenizer spells the ids.")] = None,
    column: Annotated[str | None, Option(help="The column to show as the input.")] = None,
    result_prefix: Annotated[str | None, Option(help="Which result, if there are several.")] = None,
) -> None:
    """Show each row's hypotheses, coloured by how sure the model was of each token."""
    from rich.console import Console

    from beamkit.data.readers import open_source
    from beamkit.viewer.terminal import print_view
    from beamkit.viewer.view import ViewOptions, build_view

    if limit is None and not row:
        limit = _TERMINAL_ROWS
    options = ViewOptions(model, column, result_prefix, sort, limit, row or ())
    print_view(build_view(open_source(results), options), Console(highlight=False, markup=False))
