"""`beamkit score translation`, `summary` and `exact`."""

import dataclasses
import json
from dataclasses import dataclass
from typing import Annotated, Any

import typer
from typer import Argument, Option

from beamkit.cli.options import with_option_groups
from beamkit.errors import UsageError

REPORT_VERSION = 1

Predictions = Annotated[
    str, Argument(metavar="PREDICTIONS", help="A result file, a text file with one a line, or -.")
]
ReferenceFiles = Annotated[
    list[str] | None, Option(metavar="FILE", help="References, one a row. Repeatable.")
]
ReferenceColumn = Annotated[
    str | None, Option(help="The references' column: in --reference, else beside the predictions.")
]
ResultPrefix = Annotated[str | None, Option(help="Which result, if the file has several.")]
Lowercase = Annotated[bool, Option("--lowercase", help="Ignore case.")]
Language = Annotated[
    str | None, Option("--language", "--to", help="The references' language. Default: by script.")
]


@dataclass(frozen=True)
class ScoreOptions:
    reference: ReferenceFiles = None
    reference_column: ReferenceColumn = None
    baseline: Annotated[
        str | None, Option(metavar="FILE", help="Other predictions, for a paired bootstrap.")
    ] = None
    column: Annotated[str | None, Option(help="The predictions' column.")] = None
    result_prefix: ResultPrefix = None
    input_format: Annotated[
        str | None, Option(help="The predictions' format, such as jsonl. Default: by suffix.")
    ] = None
    limit: Annotated[int | None, Option(min=1, help="Only the first N rows of each file.")] = None
    resamples: Annotated[int, Option(min=0, help="For intervals and p-values; 0 is off.")] = 1000
    seed: Annotated[int, Option(min=0, help="For resampling.")] = 12345
    oracle: Annotated[bool, Option(help="Also score the n-best lists, if there are any.")] = True
    as_json: Annotated[bool, Option("--json", help="Print JSON instead of a table.")] = False


def _score(predictions: str, options: ScoreOptions, kind: str, **settings: Any) -> None:
    from rich.console import Console

    from beamkit.data.corpus import check_length, read_references, read_system, recorded_language
    from beamkit.data.predictions import stored_record
    from beamkit.data.readers import ReadOptions, open_source
    from beamkit.metrics.choice import MetricChoice
    from beamkit.metrics.diversity import diversity
    from beamkit.metrics.report import score_system
    from beamkit.viewer.scores import print_scores

    files, read = options.reference or [], ReadOptions(limit=options.limit)
    if [predictions, options.baseline, *(files or [predictions])].count("-") > 1:
        raise UsageError("Standard input can be read only once. Put the references in a file.")
    source = open_source(predictions, dataclasses.replace(read, format=options.input_format))
    system = read_system(source, options.column, options.result_prefix, options.oracle)
    rows, baseline = len(system.predictions), None
    sources = [open_source(name, read) for name in files]
    references = read_references(sources, options.reference_column, source, rows)
    failures = [(source.name, system.failed)]
    warnings = [note for one in (source, *sources) for note in one.notes]
    if options.baseline is not None:
        other = open_source(options.baseline, read)
        # The baseline may be laid out like the predictions, or be a plain file.
        column = options.column if options.column in other.fields else None
        prefixed = f"{options.result_prefix}prediction" in other.columns
        baseline = read_system(other, column, options.result_prefix if prefixed else None)
        check_length(other, len(baseline.predictions), source, rows)
        failures.append((other.name, baseline.failed))
        warnings += other.notes

    settings["language"] = settings.get("language") or recorded_language(stored_record(source))
    choice = MetricChoice(kind, **settings)
    scores = [
        score_system(metric, system, references, baseline, options.resamples, options.seed)
        for metric in choice.metrics(references)
    ]
    spread = diversity(system.nbest, choice.tokenizer(references))
    warnings += [f"{n} failed rows of {name} are scored as empty." for name, n in failures if n]
    for warning in warnings:
        typer.echo(f"Warning: {warning}", err=True)
    if not options.as_json:
        print_scores(scores, spread, Console(highlight=False, markup=False))
        return
    report = {
        "format_version": REPORT_VERSION,
        "rows": rows,
        "failed_rows": system.failed,
        "scores": list(map(dataclasses.asdict, scores)),
        "diversity": spread and dataclasses.asdict(spread),
    }
    typer.echo(json.dumps(report, indent=2))


@with_option_groups
def translation(
    predictions: Predictions,
    options: ScoreOptions,
    metric: Annotated[
        list[str] | None, Option(help="bleu, chrf++, ter (the default three) or chrf. Repeatable.")
    ] = None,
    language: Language = None,
    tokenize: Annotated[
        str | None, Option(help="BLEU's tokenizer, such as intl. Default: the language's.")
    ] = None,
    lowercase: Lowercase = False,
) -> None:
    """BLEU, chrF++ and TER through sacreBLEU."""
    settings = {"language": language, "tokenize": tokenize, "lowercase": lowercase}
    _score(predictions, options, "translation", names=metric or (), **settings)


@with_option_groups
def summary(
    predictions: Predictions,
    options: ScoreOptions,
    metric: Annotated[
        list[str] | None, Option(help="rouge1, rouge2, rougeL or rougeLsum. Default: all four.")
    ] = None,
    language: Language = None,
    tokenize: Annotated[
        str | None, Option(help="ascii (rouge-score's; the default for English) or unicode.")
    ] = None,
    stem: Annotated[
        bool | None,
        Option("--stem/--no-stem", help="Porter stemming. Default: on, except in other languages."),
    ] = None,
    split_sentences: Annotated[
        bool, Option("--split-sentences", help="ROUGE-Lsum splits at sentences, not only lines.")
    ] = False,
) -> None:
    """ROUGE, in any script."""
    settings = {"language": language, "tokenize": tokenize, "split_sentences": split_sentences}
    _score(predictions, options, "summary", names=metric or (), stem=stem, **settings)


@with_option_groups
def exact(predictions: Predictions, options: ScoreOptions, lowercase: Lowercase = False) -> None:
    """The share of rows that equal a reference. JSON is compared by value."""
    _score(predictions, options, "exact", lowercase=lowercase)
