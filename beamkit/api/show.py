"""The viewer, for notebooks."""

import dataclasses
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import datasets
import pyarrow as pa

from beamkit.data import columnar
from beamkit.data.predictions import parse_record
from beamkit.data.readers import open_source
from beamkit.data.source import Row, Source, from_records
from beamkit.engines.base import Engine
from beamkit.errors import UsageError
from beamkit.types import Result
from beamkit.viewer.page import Page, render_page
from beamkit.viewer.view import ViewOptions, build_view

Path = str | os.PathLike[str]


def _row(item: Any) -> Row:
    if isinstance(item, Mapping):
        return item
    if not isinstance(item, Result):
        raise UsageError(f"A row to show must be a Result or a dict; got {item!r:.60}.")
    nbest = list(map(dataclasses.asdict, item.hypotheses))
    return {"prediction": nbest[0]["text"] if nbest else None, "nbest": nbest, "error": item.error}


def _listed(name: str, rows: Sequence[Row]) -> Source:
    return from_records(name, lambda: iter(rows), None)


def _source(results: Any) -> Source:
    if isinstance(results, str | os.PathLike):
        return open_source(os.fspath(results))
    if isinstance(results, datasets.Dataset):
        return columnar.dataset_source("Results", results, None, None)
    if hasattr(results, "__arrow_c_stream__"):
        return dataclasses.replace(columnar.table_source(pa.table(results)), name="Results")
    single = isinstance(results, Mapping) or not isinstance(results, Iterable)
    return _listed("Results", list(map(_row, [results] if single else results)))


def show(
    results: Path | datasets.Dataset | pa.Table | Iterable[Result | Mapping[str, Any]],
    *,
    reference: Path | Iterable[str | Sequence[str]] | None = None,
    model: Path | Engine | None = None,
    height: int = 600,
    **options: Any,
) -> Page:
    """The page of `beamkit show --html`, as an object that a notebook renders.

    `results` is a file, what `translate` and its kin return, or what `Engine.beam_search` does.
    `reference` is a file, or each row's reference. `options` are `sort`, `limit`, `rows`,
    `column`, `reference_column`, `score` and `result_prefix`, as on the command line.
    """
    if isinstance(reference, str | os.PathLike):
        files = [open_source(os.fspath(reference))]
    elif reference is not None:
        files = [_listed("the reference", [{"reference": one} for one in reference])]
    else:
        files = []
    name = model.info.name if isinstance(model, Engine) else model and os.fspath(model)
    described = results.info.description if isinstance(results, datasets.Dataset) else None
    chosen = ViewOptions(model=name or None, **options)
    view = build_view(_source(results), chosen, files, parse_record(described, "The dataset"))
    return Page(render_page(view), height)
