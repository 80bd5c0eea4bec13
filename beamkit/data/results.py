"""The result columns, which follow the input's own."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

from beamkit.data.source import Chunk, Row, Source, as_rows, as_table
from beamkit.errors import DataError

FORMAT_VERSION = 1

HYPOTHESIS_FIELDS: Mapping[str, pa.DataType] = {
    "text": pa.string(),
    "score": pa.float64(),
    "logprob": pa.float64(),
    "token_ids": pa.list_(pa.int32()),
    "token_logprobs": pa.list_(pa.float32()),
    "finish_reason": pa.string(),
}


@dataclass(frozen=True)
class Outcome:
    """What became of one row. `flags` mark a row that has a prediction but deserves a look."""

    prediction: str | None
    nbest: list[dict[str, Any]] = field(default_factory=list)
    error: str | None = None
    flags: tuple[str, ...] = ()


@dataclass(frozen=True)
class ResultColumns:
    """`hypothesis_fields` are those of an `nbest` entry, to which a task may add."""

    prefix: str = ""
    hypothesis_fields: Mapping[str, pa.DataType] = field(default_factory=lambda: HYPOTHESIS_FIELDS)

    @property
    def fields(self) -> list[pa.Field]:
        nbest = pa.list_(pa.struct(list(self.hypothesis_fields.items())))
        kinds = {"prediction": pa.string(), "nbest": nbest, "error": pa.string()}
        kinds["flags"] = pa.list_(pa.string())
        return [pa.field(self.prefix + name, kind) for name, kind in kinds.items()]

    def check_free(self, source: Source) -> None:
        for own in self.fields:
            if own.name in source.columns:
                raise DataError(
                    f"{source.name} already has a column {own.name!r}, and it will not be "
                    "overwritten. Give the new columns a prefix, such as --result-prefix new_."
                )

    def values(self, outcome: Outcome) -> dict[str, Any]:
        own = vars(outcome) | {"flags": list(outcome.flags)}
        return {self.prefix + name: value for name, value in own.items()}

    def rows(self, chunk: Chunk, outcomes: Sequence[Outcome]) -> list[Row]:
        pairs = zip(as_rows(chunk), outcomes, strict=True)
        return [{**row, **self.values(outcome)} for row, outcome in pairs]

    def table(self, chunk: Chunk, schema: pa.Schema, outcomes: Sequence[Outcome]) -> pa.Table:
        """`schema` is the input's."""
        results = pa.Table.from_pylist(list(map(self.values, outcomes)), pa.schema(self.fields))
        columns = [*as_table(chunk, schema).columns, *results.columns]
        return pa.Table.from_arrays(columns, schema=pa.schema([*schema, *self.fields]))
