"""`beamkit show`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from beamkit.cli.score import ReferenceColumn, ReferenceFiles, ResultPrefix

_TERMINAL_ROWS = 20


def show(
    results: Annotated[
        str, Argument(metavar="RESULTS", help="A .jsonl, .parquet or .arrow result.")
    ],
    html: Annotated[Path | None, Option(help="Write one self-contained page instead.")] = None,
    sort: Annotated[
        str, Option(help="By row, confidence, flags or quality: the worst first.")
    ] = "row",
    limit: Annotated[
        int | None, Option(min=0, help=f"Rows to show. Default: {_TERMINAL_ROWS}; all in HTML.")
    ] = None,
    row: Annotated[list[int] | None, Option(help="Show this row, from 1. Repeatable.")] = None,
    reference: ReferenceFiles = None,
    reference_column: ReferenceColumn = None,
    score: Annotated[
        str | None, Option(help="Against references: translation, summary or exact.")
    ] = None,
    model: Annotated[str | None, Option(help="The model whose tokenizer spells the ids.")] = None,
    column: Annotated[str | None, Option(help="The column to show as the input.")] = None,
    result_prefix: ResultPrefix = None,
) -> None:
    """Show each row's hypotheses, coloured by how sure the model was of each token."""
    from rich.console import Console

    from beamkit.data.output import check_output, open_output
    from beamkit.data.readers import open_source
    from beamkit.viewer.page import render_page
    from beamkit.viewer.terminal import print_view
    from beamkit.viewer.view import ViewOptions, build_view

    if html is not None:
        check_output(html, [results, *(reference or ())])
    elif limit is None and not row:
        limit = _TERMINAL_ROWS
    options = ViewOptions(
        model, column, result_prefix, sort, limit, row or (), reference_column, score
    )
    view = build_view(open_source(results), options, list(map(open_source, reference or ())))
    if html is None:
        print_view(view, Console(highlight=False, markup=False))
        return
    with open_output(html) as file:
        file.write(render_page(view).encode())
    typer.echo(f"Wrote {len(view.rows):,} rows to {html}.", err=True)
