"""Scores as a table."""

from collections.abc import Callable, Sequence

from rich import box
from rich.console import Console
from rich.table import Table

from beamkit.metrics.diversity import Diversity
from beamkit.metrics.report import Scored


def plain_table(headers: Sequence[str], rows: Sequence[Sequence[str]]) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for index, header in enumerate(headers):
        table.add_column(header, justify="right" if index else "left", overflow="fold")
    for row in rows:
        table.add_row(*row)
    return table


def print_scores(scores: Sequence[Scored], spread: Diversity | None, console: Console) -> None:
    first = scores[0]
    columns: dict[str, Callable[[Scored], str]] = {
        "Metric": lambda s: s.name + " ↓" * s.lower_is_better,
        "Score": lambda s: f"{s.score:.2f}",
    }
    if first.low is not None:
        columns["95% interval"] = lambda s: f"{s.low:.2f} to {s.high:.2f}"
    if first.oracle is not None:
        columns["Oracle"] = lambda s: f"{s.oracle:.2f}"
    if first.baseline is not None:
        columns["Baseline"] = lambda s: f"{s.baseline:.2f}"
        columns["Change"] = lambda s: f"{s.score - (s.baseline or 0):+.2f}"
    if first.p_value is not None:
        columns["p"] = lambda s: f"{s.p_value:.4f}"
    rows = [[cell(scored) for cell in columns.values()] for scored in scores]
    console.print(plain_table(list(columns), rows))
    console.print()
    if spread is not None:
        console.print(
            f"{spread.hypotheses:.1f} hypotheses a row: {spread.distinct_texts:.1f}% distinct, "
            f"distinct-2 {spread.distinct_2:.1f}, self-BLEU {spread.self_bleu:.1f}"
        )
    for scored in scores:
        console.print(f"{scored.name}|{scored.signature}", style="dim", soft_wrap=True)
