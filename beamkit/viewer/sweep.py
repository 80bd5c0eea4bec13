"""A sweep's results: a table, a plot of quality against time, and both as JSON."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from rich.table import Table

from beamkit.formats.output import open_output, write_json
from beamkit.viewer.scores import plain_table

SWEEP_VERSION = 1
_LONGEST_VALUE = 40


class Point(NamedTuple):
    """One run. `seconds` leaves out loading. `scores` are as `beamkit score --json` gives them."""

    settings: Mapping[str, Any]
    output: str | None
    seconds: float
    rows: int | None
    errors: int
    resumed_rows: int
    scores: Sequence[Mapping[str, Any]]


def _short(value: Any) -> str:
    text = ("on" if value else "off") if isinstance(value, bool) else str(value)
    return text if len(text) <= _LONGEST_VALUE else f"…{text[1 - _LONGEST_VALUE :]}"


def label(settings: Mapping[str, Any]) -> str:
    return ", ".join(f"{key} {_short(value)}" for key, value in settings.items())


def sweep_table(points: Sequence[Point]) -> Table:
    rows = []
    for point in points:
        row = {key: _short(value) for key, value in point.settings.items()}
        row |= {score["name"]: f"{score['score']:.2f}" for score in point.scores}
        row["Seconds"] = f"{point.seconds:.1f}"
        if point.rows is not None:
            row["Rows/s"] = f"{(point.rows - point.resumed_rows) / point.seconds:.2f}"
        counts = {"Failed": point.errors, "Resumed": point.resumed_rows}
        rows.append(row | {name: str(count) for name, count in counts.items() if count})
    headers = list(dict.fromkeys(name for row in rows for name in row))
    return plain_table(headers, [[row.get(name, "") for name in headers] for row in rows])


def write_record(points: Sequence[Point], path: Path) -> None:
    write_json(path, {"format_version": SWEEP_VERSION, "runs": [one._asdict() for one in points]})


def _plain(text: str) -> str:
    return text.replace("$", r"\$")  # between two of them, matplotlib reads mathematics


def _draw_quality(axes: Any, points: Sequence[Point]) -> None:
    """The key with the most values runs along a line; the others each make a line of their own."""
    along = max(points[0].settings, key=lambda key: len({str(p.settings[key]) for p in points}))
    lines: dict[str, list[Point]] = {}
    for point in points:
        others = {key: value for key, value in point.settings.items() if key != along}
        lines.setdefault(label(others), []).append(point)
    for name, own in lines.items():
        places = [(point.seconds, point.scores[0]["score"]) for point in own]
        (line,) = axes.plot(*zip(*places, strict=True), marker="o", label=_plain(name))
        for point, place in zip(own, places, strict=True):
            text = _plain(_short(point.settings[along]))
            axes.annotate(text, place, (5, 5), textcoords="offset points", color=line.get_color())
    axes.set(xlabel=f"Seconds (each point shows its {along})", ylabel=points[0].scores[0]["name"])
    axes.margins(0.12)
    axes.grid(alpha=0.3)
    if len(lines) > 1:
        axes.legend()


def write_plot(points: Sequence[Point], title: str, path: Path) -> None:
    """The first score against time; with no score, the times alone."""
    from matplotlib.figure import Figure  # slow to import

    figure = Figure((7, 4.5), layout="constrained")
    axes = figure.subplots()
    if all(point.scores for point in points):
        _draw_quality(axes, points)
    else:
        names = [_plain(label(point.settings)) for point in points]
        axes.barh(range(len(points)), [point.seconds for point in points], tick_label=names)
        axes.invert_yaxis()
        axes.set_xlabel("Seconds")
    axes.set_title(_plain(title))
    with open_output(path) as file:
        figure.savefig(file, format="png", dpi=130)
