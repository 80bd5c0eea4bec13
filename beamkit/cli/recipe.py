"""A TOML file, and the command line's changes to it, as the commands to run."""

import dataclasses
import itertools
import re
import tomllib
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from beamkit.cli.recipe_keys import Keys, is_flag, normal, repeatable
from beamkit.cli.search_options import ModelOptions
from beamkit.errors import DataError, UsageError
from beamkit.sql.location import Location

RECIPE_VERSION = 1

_USUAL_SCORES = {"translate": "translation", "summarize": "summary", "sql": "sql"}
# What the score must know as the job did.
_INHERITED = ("limit", "result-prefix", "to", "db")
_VARIABLE = re.compile(r"\$(\$?)\{([\w-]+)\}")
_ENGINE_KEYS = {normal(field.name) for field in dataclasses.fields(ModelOptions)}


@dataclass(frozen=True)
class Step:
    """A command, and for each of its keys the one or more values to run it with."""

    keys: Keys
    choices: Mapping[str, Sequence[Any]]


@dataclass(frozen=True)
class Run:
    """`varied` holds the values by which it differs from the recipe's other runs."""

    varied: Mapping[str, Any]
    job: Mapping[str, Any]
    score: Mapping[str, Any] | None


@dataclass(frozen=True)
class Recipe:
    path: Path
    job: Step
    score: Step | None

    @property
    def swept(self) -> list[str]:
        """Keys that load another model come first, so that they change least often."""
        several = [key for key, values in self.job.choices.items() if len(values) > 1]
        return sorted(several, key=lambda key: key not in _ENGINE_KEYS)

    @property
    def output(self) -> Path:
        (name,) = self.job.choices.get("output", [False])
        return Path("out", f"{self.path.stem}.jsonl") if name is False else Path(str(name))

    def runs(self) -> list[Run]:
        swept, runs = self.swept, []
        combinations = itertools.product(*(self.job.choices[key] for key in swept))
        for number, values in enumerate(combinations, 1):
            varied = dict(zip(swept, values, strict=True))
            job = {key: own[0] for key, own in self.job.choices.items()} | varied
            if varied.get("db"):  # it goes into file names and reports, so without its password
                varied["db"] = str(Location(str(varied["db"])))
            if (swept or self.score) and "output" in self.job.keys:
                job["output"] = str(self.output)
            for key in ("output", "stats"):
                if swept and job.get(key):
                    job[key] = _own_file(Path(str(job[key])), number, varied)
            runs.append(Run(varied, job, self._score_of(job)))
        return runs

    def _score_of(self, job: Mapping[str, Any]) -> dict[str, Any] | None:
        if self.score is None:
            return None
        keys = self.score.keys
        shared = [keys.choices(key, job[key]) for key in _INHERITED if key in job and key in keys]
        own = dict(shared) | dict(self.score.choices)
        return {key: values[0] for key, values in own.items()} | {"predictions": job["output"]}


def _own_file(path: Path, number: int, varied: Mapping[str, Any]) -> str:
    label = "_".join(f"{key}-{value}" for key, value in varied.items()).lower()
    # The number keeps apart runs whose values are too long, or too odd, for a file's name.
    label = re.sub(r"[^a-z0-9_.-]+", "-", label)[:80].strip("-.")
    stem, dot, suffixes = path.name.rpartition(".") if path.suffix else (path.name, "", "")
    if suffixes == "gz" and "." in stem:
        stem, inner = stem.rsplit(".", 1)
        suffixes = f"{inner}.gz"
    return str(path.with_name(f"{stem}.{number}_{label}{dot}{suffixes}"))


def _read(path: Path) -> dict[str, Any]:
    try:
        document = tomllib.loads(path.read_text("utf-8-sig"))
    except OSError as error:
        raise DataError(f"Cannot read the recipe {path}: {error.strerror}.") from error
    except ValueError as error:
        raise UsageError(f"{path} is not valid TOML: {error}.") from error
    if (version := document.pop("version", RECIPE_VERSION)) != RECIPE_VERSION:
        raise UsageError(
            f"{path} has version {version!r}, and this beamkit reads {RECIPE_VERSION}. Upgrade it."
        )
    for name in ("score", "variables"):
        if not isinstance(document.get(name, {}), dict):
            raise UsageError(f"{name} must be a table, [{name}]; got {document[name]!r}.")
    return document


def _filled(value: Any, variables: Mapping[str, Any]) -> Any:
    def replace(match: re.Match[str]) -> str:
        if match[1]:
            return match[0][1:]
        if normal(match[2]) not in variables:
            raise UsageError(
                f"{match[0]} is not defined. Add it to [variables], or write ${match[0]} for "
                "the text itself."
            )
        return str(variables[normal(match[2])])

    if isinstance(value, list):
        return [_filled(item, variables) for item in value]
    return _VARIABLE.sub(replace, value) if isinstance(value, str) else value


def _step(
    keys: Keys, table: Mapping[str, Any], given: Mapping[str, Any], variables: Mapping[str, Any]
) -> Step:
    choices: dict[str, list[Any]] = {}
    for source in ({key: _filled(value, variables) for key, value in table.items()}, given):
        seen: dict[str, str] = {}
        for key, value in source.items():
            name, values = keys.choices(key, value)
            choices[name] = values
            if seen.setdefault(name, key) != key:
                raise UsageError(f"{seen[name]} and {key} are the same option; give one.")
    return Step(keys, choices)


def _options(
    words: Sequence[str], job: Keys, score: Keys | None, variables: Mapping[str, Any]
) -> Iterator[tuple[str, str, Any, bool]]:
    """(section, key, value, whether it is repeatable) for each option on the command line."""
    stream = iter(words)
    for word in stream:
        if not word.startswith("-"):
            raise UsageError(f"{word!r} is not an option. Change a recipe with --KEY VALUE.")
        key, equals, value = word.lstrip("-").partition("=")
        section, keys = "job", job
        if key.startswith("score."):
            if score is None:
                raise UsageError(f"--{key} changes [score], which the recipe does not have.")
            section, keys, key = "score", score, key.removeprefix("score.")
        elif normal(key) in variables:
            section = "variables"
        own, negated = (None, False) if section == "variables" else keys.lookup(key)
        if negated or is_flag(own):
            if equals:
                raise UsageError(f"--{key} takes no value.")
            yield section, keys.choices(key, True)[0], not negated, False
            continue
        if (given := value if equals else next(stream, None)) is None:
            raise UsageError(f"--{key} needs a value.")
        yield section, normal(key), given, own is not None and repeatable(own)


def _overrides(options: Iterator[tuple[str, str, Any, bool]]) -> Mapping[str, dict[str, Any]]:
    sections: dict[str, dict[str, Any]] = defaultdict(dict)
    for section, key, value, repeats in options:
        table = sections[section]
        if key not in table:
            table[key] = [value] if repeats else value
        elif section == "variables":
            raise UsageError(f"--{key} is a variable, so it takes one value.")
        else:
            table[key] = [*(table[key] if isinstance(table[key], list) else [table[key]]), value]
    return sections


def _score_keys(root: Any, job: Keys, table: dict[str, Any]) -> Keys:
    if "output" not in job:
        raise UsageError(f"beamkit {job.name} writes no predictions for [score] to score.")
    return Keys.find(root, f"score {table.pop('command', _USUAL_SCORES.get(job.name, 'exact'))}")


def _check(recipe: Recipe) -> None:
    for key in ("output", "stats"):
        if key in recipe.swept:
            raise UsageError(f"{key} cannot be swept: each run gets a file of its own anyway.")
    if recipe.swept or recipe.score:
        if recipe.output == Path("-"):
            raise UsageError("A sweep or a score needs its output in a file, not on stdout.")
        if recipe.swept and "-" in recipe.job.choices.get("input", ()):
            raise UsageError("A sweep reads its input once for each run, so it cannot be stdin.")
    for key, values in recipe.score.choices.items() if recipe.score else ():
        if key == "predictions" or (key == "json" and recipe.swept):
            raise UsageError(f"[score] cannot set {key}: the run does.")
        if len(values) > 1:
            raise UsageError(f"[score] cannot sweep {key}: its runs would not be comparable.")


def load_recipe(path: Path, overrides: Sequence[str], root: Any) -> Recipe:
    """`root` is the `beamkit` command, as Typer has built it."""
    document = _read(path)
    job = Keys.find(root, document.pop("command", None))
    table = document.pop("score", None)
    score = None if table is None else _score_keys(root, job, table)
    here = {"here": str(path.parent)}
    declared = {normal(k): _filled(v, here) for k, v in document.pop("variables", {}).items()}
    for name, value in declared.items():
        if name in job or name in here or isinstance(value, list | dict):
            raise UsageError(f"The variable {name} must be one value, and not an option's name.")
    given = _overrides(_options(overrides, job, score, declared))
    variables = here | declared | given["variables"]
    recipe = Recipe(
        path,
        _step(job, document, given["job"], variables),
        None if score is None else _step(score, table, given["score"], variables),
    )
    _check(recipe)
    return recipe
