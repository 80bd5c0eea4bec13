"""Text-to-SQL."""

import os
from typing import Any

import datasets

from beamkit.api.running import Data, Model, run_task
from beamkit.engines.options import parse_bytes
from beamkit.params import BeamParams
from beamkit.sql.limits import Limits
from beamkit.sql.location import Location
from beamkit.tasks.sql import TextToSql


def text_to_sql(
    data: Data,
    db: str | os.PathLike[str],
    *,
    model: Model = None,
    params: BeamParams | None = None,
    grammar: bool = True,
    rerank: str = "vote",
    template: str | None = None,
    dialect: str | None = None,
    sample_values: int = TextToSql.sample_values,
    max_prompt_tokens: int | None = None,
    timeout: float = Limits.timeout,
    max_result_rows: int = Limits.rows,
    query_memory: int | str = Limits.memory,
    **options: Any,
) -> datasets.Dataset:
    """Answer each question with a query. Rows may also have `db_id` and `evidence`.

    `db` is a SQLite or DuckDB file, a folder of them, a PostgreSQL URL or a DDL file. The
    settings are those of `beamkit sql`; the rest, and the result, are as for `translate`.
    """
    limits = Limits(timeout, max_result_rows, parse_bytes(query_memory))
    task = TextToSql(
        Location(db), grammar, rerank, template, dialect, sample_values, max_prompt_tokens, limits
    )
    return run_task(task, data, model, params, **options)
