"""The text-to-SQL commands."""

import dataclasses
import json
import os
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from beamkit.cli.decoding import run
from beamkit.cli.options import DataOptions, Input, panel_option, with_option_groups
from beamkit.cli.search_options import ModelOptions, SearchOptions, search_params
from beamkit.engines.options import parse_bytes
from beamkit.errors import DataError, UsageError
from beamkit.sql.limits import Limits
from beamkit.sql.location import Location

_limit = panel_option("Limits on each query")
_UNUSABLE_SHOWN = 5


@with_option_groups
def sql(
    input: Input,
    db: Annotated[
        str, Option(help="A SQLite or DuckDB file, a folder of them, a PostgreSQL URL, or DDL.")
    ],
    data: DataOptions,
    setup: ModelOptions,
    search: SearchOptions,
    grammar: Annotated[bool, Option(help="Allow only read queries over the schema.")] = True,
    rerank: Annotated[str, Option(help="vote, first-valid, or none, which runs nothing.")] = "vote",
    template: Annotated[
        str | None, Option(help="A prompt with {schema} and {question} in it, or a file with one.")
    ] = None,
    dialect: Annotated[
        str | None, Option(help="Of a DDL file: sqlite (the default), duckdb or postgres.")
    ] = None,
    sample_values: Annotated[int, Option(help="Values to show of each text column.", min=0)] = 2,
    max_prompt_tokens: Annotated[
        int | None, Option(help="Past this, show only relevant tables. Default: what fits.", min=1)
    ] = None,
    timeout: Annotated[float, _limit("Seconds. Default: 10.")] = Limits.timeout,
    max_result_rows: Annotated[int, _limit("Rows to fetch. Default: 10000.")] = Limits.rows,
    query_memory: Annotated[str, _limit("Memory. Default: 1GB.")] = "1GB",
) -> None:
    """Answer each question with a query that runs.

    The default model is Qwen/Qwen2.5-Coder-1.5B-Instruct.
    """
    params, location = search_params(search), Location(db)
    limits = Limits(timeout, max_result_rows, parse_bytes(query_memory))

    from beamkit.data.lines import read_lines
    from beamkit.tasks.sql import TextToSql

    file = template if template and "{" not in template else None
    if file is not None:
        if not os.access(file, os.F_OK):
            raise UsageError(
                "--template takes a text with {schema} and {question} in it, or the name of a "
                f"file that has one; got {file!r:.80}."
            )
        template = "\n".join(read_lines(file))
    task = TextToSql(
        location, grammar, rerank, template, dialect, sample_values, max_prompt_tokens, limits
    )
    with task.catalog() as catalog:
        databases = catalog.paths
    run(task, input, data, setup, params, also_read=[file, *databases])


def _table(totals: Mapping[str, Any]) -> str:
    shares = {"accuracy": "accuracy", "oracle_accuracy": "oracle", "error_rate": "errors"}
    shown = [name for name in shares if totals[name] is not None]
    groups = {**totals["by_hardness"], "all": totals}
    lines = [["", "rows", "correct", *(shares[name] for name in shown)]]
    for level, own in groups.items():
        percents = ("-" if own[name] is None else f"{own[name]:.1f}%" for name in shown)
        lines.append([level, str(own["scored"]), str(own["correct"]), *percents])
    width = max(map(len, groups))
    return "\n".join(
        f"{first:{width}}" + "".join(f"{c:>10}" for c in rest) for first, *rest in lines
    )


def score_sql(
    predictions: Annotated[
        str,
        Argument(help="A result file, one query a line, or BIRD's JSON.", metavar="PREDICTIONS"),
    ],
    gold: Annotated[
        str, Option(help="Rows with query or SQL and db_id, or QUERY<tab>DB_ID lines.")
    ],
    db: Annotated[str, Option(help="A folder of databases, one database, or a PostgreSQL URL.")],
    rule: Annotated[str, Option(help="strict, spider or bird.")] = "strict",
    per_row: Annotated[Path | None, Option(help="Write each row's verdict here, as JSONL.")] = None,
    as_json: Annotated[bool, Option("--json", help="Print the totals as JSON.")] = False,
    column: Annotated[str | None, Option(help="The column with the predictions.")] = None,
    gold_column: Annotated[str | None, Option(help="The column with the gold queries.")] = None,
    limit: Annotated[int | None, Option(help="Take only the first N rows of both.", min=1)] = None,
    timeout: Annotated[float, _limit("Seconds. Default: 30.")] = 30.0,
    max_result_rows: Annotated[int, _limit("Rows. Default: 1000000.")] = 1_000_000,
    query_memory: Annotated[str, _limit("Memory. Default: 2GB.")] = "2GB",
) -> None:
    """Execution accuracy, by hardness, with the n-best oracle and the error rate."""
    location, limits = Location(db), Limits(timeout, max_result_rows, parse_bytes(query_memory))

    from beamkit.data.output import check_output, open_output
    from beamkit.metrics.execution.rules import rule_named
    from beamkit.metrics.execution.scoring import score_row, summary
    from beamkit.run.report import Reporter
    from beamkit.sql.catalog import Catalog
    from beamkit.tasks.sql_files import check_aligned, read_gold, read_predictions

    chosen, golds = rule_named(rule), read_gold(gold, gold_column)[:limit]
    guesses = read_predictions(predictions, column, {str(one.db_id) for one in golds})[:limit]
    check_aligned(guesses, golds)
    rows = []
    with Catalog(location, limits) as catalog:
        if per_row is not None:
            check_output(per_row, [predictions, gold, *catalog.paths])
        if catalog.only and catalog.only.executes:
            _ = catalog.only.schema  # one that cannot be reached is tried once, not for each row
        with Reporter(quiet=not sys.stderr.isatty()).progress(len(golds)) as advance:
            for index, pair in enumerate(zip(golds, guesses, strict=True)):
                rows.append(score_row(index, *pair, catalog, chosen))
                advance()
    if per_row is not None:
        with open_output(per_row) as file:
            file.writelines(json.dumps(dataclasses.asdict(row)).encode() + b"\n" for row in rows)
    totals = summary(rows, chosen)
    unusable = totals["unusable_gold"]
    if not totals["scored"]:
        cause = f"The first: {unusable[0]['error']}" if unusable else f"{gold} is empty."
        raise DataError(f"No row could be scored. {cause}")
    if as_json:
        typer.echo(json.dumps(totals, indent=2))
        return
    typer.echo(f"Execution accuracy, {rule} rule\n{_table(totals)}")
    if unusable:
        typer.echo(f"Not scored, for an unusable gold query or database: {len(unusable)} rows")
    firsts = {one["error"]: one["index"] for one in reversed(unusable)}
    for error in sorted(firsts, key=firsts.__getitem__)[:_UNUSABLE_SHOWN]:
        typer.echo(f"  row {firsts[error] + 1}: {error}")


COMMANDS: dict[str, Callable[..., None]] = {"sql": sql, "score sql": score_sql}
