"""A row as it is shown: its hypotheses, how sure the model was, and what looks wrong."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from beamkit.formats.answers import answer_cells
from beamkit.formats.results import HYPOTHESIS_FIELDS
from beamkit.scoring.results import ResultRow
from beamkit.viewer.spelling import Entry

# The least probability of each shade, from sure to unsure.
SHADES = (0.8, 0.5, 0.2, 0.0)
# Stands between the columns of an input, where several are shown.
BETWEEN_COLUMNS = " │ "
_LOW_CONFIDENCE = 0.4
_SQL = ("verdict", "message", "rows", "vote", "attempt")
_USABLE = ("ok", "row_limit", "valid")


def shade(probability: float) -> int:
    return next(index for index, least in enumerate(SHADES) if probability >= least)


def finite(value: Any) -> float | None:
    return float(value) if isinstance(value, int | float) and math.isfinite(value) else None


def probabilities(entry: Entry) -> list[float]:
    """Each token's. A bias can lift a log-probability above 0."""
    logprobs = map(finite, entry.get("token_logprobs") or ())
    return [0.0 if value is None else math.exp(min(value, 0)) for value in logprobs]


def confidence(entry: Entry) -> float | None:
    """The geometric mean of the tokens' probabilities."""
    if not (each := probabilities(entry)):
        return None
    return math.exp(sum(map(math.log, each)) / len(each)) if all(each) else 0.0


def _verdict(entry: Entry) -> list[tuple[str, str]]:
    verdict = str(entry["verdict"])
    said = verdict.replace("_", " ") + (f": {entry['message']}" if entry.get("message") else "")
    found = [(said, "good" if verdict in _USABLE else "bad")]
    if (rows := entry.get("rows")) is not None:
        found.append((f"{rows} row{'s' * (rows != 1)}", ""))
    if (vote := finite(entry.get("vote"))) is not None:
        found.append((f"vote {vote:.0%}", ""))
    return [*found, *[("retry", "")] * (entry.get("attempt") == 2)]


def notes(entry: Entry) -> list[tuple[str, str]]:
    """What a task has added to a hypothesis, each with its tone: good, bad or none."""
    judged = entry.get("verdict") is not None
    others = [
        (f"{name}: {value:.4g}" if isinstance(value, float) else f"{name}: {value}", "")
        for name, value in entry.items()
        if value is not None and name not in HYPOTHESIS_FIELDS and not (judged and name in _SQL)
    ]
    return [*_verdict(entry), *others] if judged else others


@dataclass(frozen=True)
class ShownRow:
    """`chosen` is the prediction's place in `nbest`. `quality` is its score against `reference`."""

    number: int
    input: str
    prediction: str | None
    nbest: Sequence[Entry]
    chosen: int | None
    error: str | None
    confidence: float | None
    flags: tuple[str, ...]
    reference: str | None = None
    quality: float | None = None
    answer: list[list[str]] | None = None  # a query's: the header, and then its rows


def _flags(row: ResultRow, best: Mapping[str, Any], sureness: float | None) -> tuple[str, ...]:
    if row.prediction is None:
        return ("failed",)
    scores = [score for one in row.nbest or () if (score := finite(one.get("score"))) is not None]
    own = finite(best.get("score"))
    marks = {
        "cut_off": best.get("finish_reason") == "length",
        "empty": not row.prediction.strip(),
        "unsure": sureness is not None and sureness < _LOW_CONFIDENCE,
        "reranked": own is not None and own < max(scores),
    }
    return tuple(dict.fromkeys([*row.flags, *(name for name, holds in marks.items() if holds)]))


def shown_row(row: ResultRow, input: str) -> ShownRow:
    nbest = row.nbest or ()
    texts = [one["text"] for one in nbest]
    chosen = texts.index(row.prediction) if row.prediction in texts else None
    best = {} if chosen is None else nbest[chosen]
    sureness = confidence(best)
    flags = _flags(row, best, sureness)
    shown = ShownRow(row.number, input, row.prediction, nbest, chosen, row.error, sureness, flags)
    return replace(shown, answer=answer_cells(row.answer))
