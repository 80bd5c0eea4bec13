"""Option groups, and the group for input and output."""

import dataclasses
import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import typer

from beamkit.data.formats import INPUT_FORMATS, OUTPUT_FORMATS


def panel_option(panel: str) -> Callable[..., Any]:
    def make(help: str, *names: str, **settings: Any) -> Any:
        return typer.Option(
            *names, help=help, rich_help_panel=panel, show_default=False, **settings
        )

    return make


_data, _job = panel_option("Input and output"), panel_option("Job")
_read = panel_option("Reading (found from the input unless given)")

Input = Annotated[
    str,
    typer.Argument(
        metavar="INPUT",
        help="A text, CSV, TSV, JSON, JSONL, xlsx, Parquet or Arrow file, a saved dataset, "
        "hf:NAME, or -.",
    ),
]


@dataclass(frozen=True)
class DataOptions:
    output: Annotated[
        Path | None,
        _data("A file, whose suffix gives the format. Default: stdout.", "--output", "-o"),
    ] = None
    column: Annotated[str | None, _data("The column with the text, such as translation.en.")] = None
    limit: Annotated[int | None, _data("Take only the first N rows.", min=0)] = None
    dataset_config: Annotated[str | None, _data("The configuration of an hf: dataset.")] = None
    dataset_split: Annotated[str | None, _data("The split of a dataset that has several.")] = None
    result_prefix: Annotated[str, _data("Put this before the result columns' names.")] = ""
    stats: Annotated[Path | None, _data("Write counts, times and scores here, as JSON.")] = None
    quiet: Annotated[bool, _data("Print only failures and scores.", "--quiet", "-q")] = False
    format: Annotated[str | None, _data(f"The output's: {', '.join(OUTPUT_FORMATS)}.")] = None

    input_format: Annotated[str | None, _read(f"One of {', '.join(INPUT_FORMATS)}.")] = None
    encoding: Annotated[str | None, _read("Such as utf-8, windows-1250 or shift_jis.")] = None
    delimiter: Annotated[str | None, _read("The character between cells, or tab.")] = None
    quotes: Annotated[
        bool | None, _read("Whether quotes enclose cells.", "--quotes/--no-quotes")
    ] = None
    header_row: Annotated[int | None, _read("The header's line; 0 for none.", min=0)] = None
    sheet: Annotated[str | None, _read("The sheet of a workbook.")] = None

    restart: Annotated[bool, _job("Discard an interrupted run's rows.", "--restart")] = False
    workers: Annotated[int | None, _job("Run this many engines, on Ray.", min=1)] = None
    ray_address: Annotated[str | None, _job("Join a Ray cluster: auto or HOST:PORT.")] = None


def with_option_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer each field of a dataclass parameter as an option, and rebuild it for the call."""
    own = inspect.signature(command).parameters
    groups: dict[str, Any] = {
        name: p.annotation for name, p in own.items() if dataclasses.is_dataclass(p.annotation)
    }
    flat = [p for name, p in own.items() if name not in groups]
    for group in groups.values():
        flat += inspect.signature(group).parameters.values()

    @functools.wraps(command)
    def call(**values: Any) -> None:
        for name, group in groups.items():
            values[name] = group(**{f.name: values.pop(f.name) for f in dataclasses.fields(group)})
        command(**values)

    keywords = [p.replace(kind=inspect.Parameter.KEYWORD_ONLY) for p in flat]
    call.__signature__ = inspect.Signature(keywords)  # type: ignore[attr-defined]
    call.__annotations__ = {p.name: p.annotation for p in flat}
    return call
