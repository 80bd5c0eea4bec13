"""A view's figures against references: for the whole file, and for each row."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from beamkit.data.corpus import read_references, read_system, recorded_language
from beamkit.data.source import Source
from beamkit.metrics.choice import MetricChoice
from beamkit.metrics.metric import References
from beamkit.metrics.report import row_statistics

# The last of each is also given row by row.
_METRICS = {"translation": ("bleu", "chrf++"), "summary": ("rouge1", "rouge2", "rougeL")}


@dataclass(frozen=True)
class Quality:
    """`rows` holds each row's score by the metric `name`."""

    figures: Sequence[tuple[str, str, str]]
    name: str
    rows: Sequence[float]
    references: References


def measure_quality(
    source: Source,
    prefix: str,
    files: Sequence[Source],
    column: str | None,
    kind: str | None,
    record: Mapping[str, Any],
) -> Quality:
    summarised = record.get("task", {}).get("name") == "summarize"
    kind = kind or ("summary" if summarised else "translation")
    choice = MetricChoice(kind, _METRICS.get(kind, ()), recorded_language(record))
    system = read_system(source, prefix=prefix, with_nbest=False)
    references = read_references(files, column, source, len(system.predictions))
    figures = []
    for metric in choice.metrics(references):
        own, _ = row_statistics(metric, system, references)
        value = f"{metric.score(own.sum(0)):.2f}"
        figures.append((metric.name, value, metric.signature(references, {})))
    return Quality(figures, metric.name, list(map(metric.row_score, own)), references)
