"""Running a task over data that is in memory."""

import contextlib
import json
import os
from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias

import datasets
import pyarrow as pa

from beamkit.data import columnar
from beamkit.data.results import FORMAT_VERSION, ResultColumns
from beamkit.data.source import Source, from_records
from beamkit.engines.base import Engine
from beamkit.engines.loader import load
from beamkit.errors import UsageError
from beamkit.params import BeamParams
from beamkit.run.decoding import decode
from beamkit.run.report import Reporter, Summary
from beamkit.run.runner import engine_runner
from beamkit.tasks.base import Task

Data: TypeAlias = str | Iterable[str] | Iterable[Mapping[str, Any]] | pa.Table | datasets.Dataset
Model = str | os.PathLike[str] | Engine | None


def _source(data: Data) -> Source:
    if isinstance(data, datasets.Dataset | datasets.DatasetDict):
        return columnar.dataset_source("The dataset", data, None, None)
    # A dict of columns, a record batch, or a data frame that offers Arrow's stream interface.
    if isinstance(data, Mapping) or hasattr(data, "__arrow_c_stream__"):
        return columnar.table_source(pa.table(data))
    if not isinstance(data, Iterable) or isinstance(data, bytes):
        raise UsageError(f"data must be a list, an Arrow table or a Dataset; got {data!r:.60}.")
    items = [data] if isinstance(data, str) else data
    rows = [item if isinstance(item, Mapping) else {"text": item} for item in items]
    return from_records("The list", lambda: iter(rows), None)


def run_task(
    task: Task,
    data: Data,
    model: Model,
    params: BeamParams | None,
    column: str | None = None,
    result_prefix: str = "",
    progress: bool = False,
    **options: Any,
) -> datasets.Dataset:
    source = _source(data)
    columns = task.columns(source, column)
    results = ResultColumns(result_prefix, task.hypothesis_fields)
    results.check_free(source)
    schema = source.arrow_schema()
    with contextlib.ExitStack() as stack:
        if not isinstance(model, Engine):
            model = stack.enter_context(load(model or task.default_model(), **options))
        elif options:
            raise UsageError(f"{', '.join(options)} cannot be set on an engine that is loaded.")
        runner = stack.enter_context(engine_runner(model, task, params or BeamParams(), columns))
        chunks = decode(runner, source, columns, Reporter(quiet=not progress), Summary())
        tables = [results.table(chunk, schema, outcomes) for chunk, outcomes in chunks]
    table = pa.concat_tables(tables or [results.table([], schema, [])])
    features = datasets.Features.from_arrow_schema(table.schema)
    if isinstance(data, datasets.Dataset):  # class labels and the like are more than their types
        features.update(data.features)
    description = json.dumps({"format_version": FORMAT_VERSION, **runner.record})
    return datasets.Dataset(table, datasets.DatasetInfo(description, features=features))
