"""Scores as a table."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table

from beamkit.messages import printable
from beamkit.scoring.diversity import Diversity
from beamkit.scoring.system import MetricScore

_UNUSABLE_SHOWN = 5


def plain_table(headers: Sequence[str], rows: Sequence[Sequence[str]]) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for index, header in enumerate(headers):
        table.add_column(header, justify="right" if index else "left", overflow="fold")
    for row in rows:
        table.add_row(*map(printable, row))
    return table


def print_scores(report: Mapping[str, Any], console: Console) -> None:
    scores = [MetricScore(**one) for one in report["scores"]]
    spread = report["diversity"] and Diversity(**report["diversity"])
    first = scores[0]
    columns: dict[str, Callable[[MetricScore], str]] = {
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


def print_accuracy(totals: Mapping[str, Any], console: Console) -> None:
    shares = {"accuracy": "accuracy", "oracle_accuracy": "oracle", "error_rate": "errors"}
    shown = {name: header for name, header in shares.items() if totals[name] is not None}
    rows = []
    for level, own in {**totals["by_hardness"], "all": totals}.items():
        percents = ("-" if own[name] is None else f"{own[name]:.1f}%" for name in shown)
        rows.append([level, str(own["scored"]), str(own["correct"]), *percents])
    console.print(f"Execution accuracy, {totals['rule']} rule")
    console.print(plain_table(["", "rows", "correct", *shown.values()], rows))
    if unusable := totals["unusable_gold"]:
        console.print(f"Not scored, for an unusable gold query or database: {len(unusable)} rows")
    firsts = {one["error"]: one["index"] for one in reversed(unusable)}
    for error in sorted(firsts, key=firsts.__getitem__)[:_UNUSABLE_SHOWN]:
        console.print(f"  row {firsts[error] + 1}: {printable(error)}", soft_wrap=True)
