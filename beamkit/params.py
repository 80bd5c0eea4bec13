"""Search settings as users give them."""

from __future__ import annotations

import json
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from numbers import Integral, Real
from typing import Any, Literal

from beamkit.errors import UsageError

MAX_BEAM_WIDTH = 4096
# Past this, length ** penalty leaves the range of float32.
MAX_LENGTH_PENALTY = 8.0

EarlyStopping = bool | Literal["never"]
LengthNormalization = Literal["power", "wu"]


def _is_integer(value: object) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool)


def _check_integer(owner: object, name: str, low: int, high: float = math.inf) -> None:
    value = getattr(owner, name)
    if value is None:
        return
    if not _is_integer(value) or not low <= value <= high:
        span = f"{low} or more" if high == math.inf else f"from {low} to {high}"
        raise UsageError(f"{name} must be a whole number, {span}; got {value!r}.")
    object.__setattr__(owner, name, int(value))


def _check_number(owner: object, name: str, low: float, high: float = math.inf) -> None:
    value = getattr(owner, name)
    if value is None:
        return
    number = float(value) if isinstance(value, Real) and not isinstance(value, bool) else math.nan
    if not (math.isfinite(number) and low <= number <= high):
        span = f"{low:g} or more" if high == math.inf else f"from {low:g} to {high:g}"
        raise UsageError(f"{name} must be a finite number, {span}; got {value!r}.")
    object.__setattr__(owner, name, number)


def _token_ids(name: str, values: object) -> tuple[int, ...]:
    ids = tuple(values) if isinstance(values, Iterable) else (values,)
    if not all(_is_integer(token) and token >= 0 for token in ids):
        raise UsageError(f"{name} must be token ids (whole numbers, 0 or more); got {values!r}.")
    return tuple(int(token) for token in ids)


def _texts(name: str, values: object) -> tuple[str, ...]:
    if isinstance(values, str) or not isinstance(values, Iterable):
        raise UsageError(f"{name} must be a list of strings; got {values!r}.")
    texts = tuple(values)
    for text in texts:
        if not isinstance(text, str) or not text:
            raise UsageError(f"{name} must hold non-empty strings; got {text!r}.")
    return texts


@dataclass(frozen=True)
class DiverseGroups:
    """Diverse beam search (Vijayakumar et al. 2018).

    The beam is cut into `groups` equal parts. At each step a group pays `penalty` for every beam
    of an earlier group that has just taken the same token.
    """

    groups: int = 2
    penalty: float = 1.0

    def __post_init__(self) -> None:
        _check_integer(self, "groups", 2)
        _check_number(self, "penalty", 0)


@dataclass(frozen=True)
class VariableWidth:
    """A beam that narrows when the model is sure (Freitag and Al-Onaizan 2017).

    A candidate is dropped when its log-probability is more than `threshold` under the best of its
    step, or when its parent has `max_per_parent` better continuations.
    """

    threshold: float | None = None
    max_per_parent: int | None = None

    def __post_init__(self) -> None:
        _check_number(self, "threshold", 0)
        _check_integer(self, "max_per_parent", 1)
        if self.threshold is None and self.max_per_parent is None:
            raise UsageError("Variable width needs a threshold, a max_per_parent, or both.")


@dataclass(frozen=True)
class FanOut:
    """The best `beam_width` first tokens, each continued greedily."""


@dataclass(frozen=True)
class Sampling:
    """`beam_width` independent samples, fixed by `seed` and the prompt whatever the batch."""

    seed: int = 0
    top_k: int | None = None
    top_p: float | None = None

    def __post_init__(self) -> None:
        _check_integer(self, "seed", 0, 2**63 - 1)
        _check_integer(self, "top_k", 1)
        _check_number(self, "top_p", 1e-6, 1)


Strategy = DiverseGroups | VariableWidth | FanOut | Sampling


class Choices(tuple[str, ...]):
    """A checked list of allowed outputs, cheap to hash and to share between requests."""

    _hash: int

    def __new__(cls, values: Iterable[str]) -> Choices:
        if isinstance(values, Choices):
            return values
        choices = super().__new__(cls, _texts("choices", values))
        if not choices:
            raise UsageError("choices is empty, so no output could satisfy it.")
        choices._hash = hash(tuple(choices))
        return choices

    def __hash__(self) -> int:
        return self._hash

    def __reduce__(self) -> tuple[Any, ...]:
        # String hashes differ between processes, so the cached one must not travel.
        return Choices, (tuple(self),)


@dataclass(frozen=True)
class Constraints:
    """What the output text must be. Everything given holds at once."""

    choices: Sequence[str] | None = None
    regex: str | None = None
    json_schema: str | Mapping[str, Any] | None = None
    grammar: str | None = None
    required_phrases: Sequence[str] = ()
    banned_words: Sequence[str] = ()
    stop: Sequence[str] = ()

    def __post_init__(self) -> None:
        if self.choices is not None:
            object.__setattr__(self, "choices", Choices(self.choices))
        if isinstance(self.json_schema, Mapping):
            object.__setattr__(self, "json_schema", json.dumps(dict(self.json_schema)))
        for name in ("regex", "json_schema", "grammar"):
            if not isinstance(getattr(self, name), str | None):
                raise UsageError(f"{name} must be a string; got {getattr(self, name)!r}.")
        for name in ("required_phrases", "banned_words", "stop"):
            object.__setattr__(self, name, _texts(name, getattr(self, name)))

    def __bool__(self) -> bool:
        return self.structured or bool(self.required_phrases or self.banned_words or self.stop)

    @property
    def structured(self) -> bool:
        """Whether the whole text has a prescribed form, which a cut-off text would not have."""
        forms = (self.choices, self.regex, self.json_schema, self.grammar)
        return any(form is not None for form in forms)


@dataclass(frozen=True, kw_only=True)
class BeamParams:
    """Search settings. `None` takes the model's generation config, else beamkit's default.

    docs/search.md defines each field.
    """

    beam_width: int | None = None
    n_best: int | None = None
    max_tokens: int | None = None
    min_tokens: int | None = None
    length_penalty: float | None = None
    length_normalization: LengthNormalization = "power"
    early_stopping: EarlyStopping | None = None
    temperature: float | None = None
    no_repeat_ngram_size: int | None = None
    repetition_penalty: float | None = None
    token_bias: Mapping[int, float] | Sequence[tuple[int, float]] = ()
    ignore_eos: bool = False
    eos_token_ids: Sequence[int] | None = None
    forced_bos_token_id: int | None = None
    forced_eos_token_id: int | None = None
    decoder_start_token_id: int | None = None
    prefix: str | Sequence[int] = ()
    truncate: bool = False
    constraints: Constraints = Constraints()
    strategy: Strategy | None = None

    def __post_init__(self) -> None:
        self._check_fields()
        self._check_combination()

    def _check_fields(self) -> None:
        _check_integer(self, "beam_width", 1, MAX_BEAM_WIDTH)
        _check_integer(self, "n_best", 1, MAX_BEAM_WIDTH)
        _check_integer(self, "max_tokens", 1, 2**24)
        _check_integer(self, "min_tokens", 0, 2**24)
        _check_integer(self, "no_repeat_ngram_size", 0, 2**24)
        for name in ("forced_bos_token_id", "forced_eos_token_id", "decoder_start_token_id"):
            _check_integer(self, name, 0)
        _check_number(self, "length_penalty", -MAX_LENGTH_PENALTY, MAX_LENGTH_PENALTY)
        if self.temperature != 0:  # which means 1
            _check_number(self, "temperature", 1e-4, 1e4)
        _check_number(self, "repetition_penalty", 1e-3, 1e3)
        if not isinstance(self.early_stopping, bool | None) and self.early_stopping != "never":
            raise UsageError(
                f"early_stopping must be True, False or 'never'; got {self.early_stopping!r}."
            )
        if self.length_normalization not in ("power", "wu"):
            raise UsageError(
                f"length_normalization must be 'power' or 'wu'; got {self.length_normalization!r}."
            )
        kinds: dict[str, Any] = {
            "ignore_eos": bool,
            "truncate": bool,
            "constraints": Constraints,
            "strategy": Strategy | None,
        }
        for name, kind in kinds.items():
            if not isinstance(getattr(self, name), kind):
                expected = getattr(kind, "__name__", kind)
                raise UsageError(f"{name} must be {expected}; got {getattr(self, name)!r}.")
        if self.eos_token_ids is not None:
            ids = _token_ids("eos_token_ids", self.eos_token_ids)
            object.__setattr__(self, "eos_token_ids", ids)
        if not isinstance(self.prefix, str):
            object.__setattr__(self, "prefix", _token_ids("prefix", self.prefix))
        try:
            bias = dict(self.token_bias)
        except (TypeError, ValueError):
            bias = {0: math.nan}
        if not all(isinstance(value, Real) and value < math.inf for value in bias.values()):
            raise UsageError(f"token_bias must map token ids to numbers; got {self.token_bias!r}.")
        pairs = zip(_token_ids("token_bias", list(bias)), map(float, bias.values()), strict=True)
        object.__setattr__(self, "token_bias", tuple(pairs))

    def _check_combination(self) -> None:
        for small, large in (("n_best", "beam_width"), ("min_tokens", "max_tokens")):
            low, high = getattr(self, small), getattr(self, large)
            if low is not None and high is not None and low > high:
                raise UsageError(f"{small} ({low}) cannot be more than {large} ({high}).")
        if self.ignore_eos and self.eos_token_ids:
            raise UsageError("ignore_eos and eos_token_ids contradict each other; give one.")
        if self.ignore_eos and self.constraints.structured:
            raise UsageError(
                "ignore_eos cannot be combined with choices, a regex, a JSON schema or a grammar: "
                "they end the text with EOS."
            )
        if self.strategy is not None and self.constraints.required_phrases:
            raise UsageError(
                "required_phrases share out the beam themselves, so they cannot be combined "
                f"with {type(self.strategy).__name__}."
            )
        if isinstance(self.strategy, DiverseGroups) and (self.beam_width or 0) % (
            groups := self.strategy.groups
        ):
            raise UsageError(
                f"beam_width ({self.beam_width}) must divide into {groups} beam_groups."
            )

    def over(self, defaults: BeamParams) -> BeamParams:
        """These settings, with whatever they leave open taken from `defaults`."""
        values = {}
        for field in fields(self):
            own = getattr(self, field.name)
            values[field.name] = getattr(defaults, field.name) if own == field.default else own
        # A default gives way where it would contradict something that was asked for.
        if self.beam_width is None and (values["beam_width"] or math.inf) < (self.n_best or 0):
            values["beam_width"] = self.n_best
        if self.min_tokens is None and values["min_tokens"] and self.max_tokens:
            values["min_tokens"] = min(values["min_tokens"], self.max_tokens)
        if self.max_tokens is None and values["max_tokens"] and self.min_tokens:
            values["max_tokens"] = max(values["max_tokens"], self.min_tokens)
        if self.beam_width is None and isinstance(self.strategy, DiverseGroups):
            groups = self.strategy.groups
            values["beam_width"] = (
                values["beam_width"] and -(-values["beam_width"] // groups) * groups
            )
        if self.ignore_eos:
            values["eos_token_ids"] = None
            values["forced_eos_token_id"] = self.forced_eos_token_id
        return BeamParams(**values)
