"""Search settings as one flat mapping: the form of command-line options and of `vllm_xargs`."""

import dataclasses
import difflib
from collections.abc import Mapping
from typing import Any

from beamkit.errors import UsageError
from beamkit.params import (
    BeamParams,
    Constraints,
    DiverseGroups,
    FanOut,
    Sampling,
    Strategy,
    VariableWidth,
)

# For each strategy: the setting that turns it on (None: any of its own), and its own settings.
_STRATEGIES: dict[Any, tuple[str | None, dict[str, str]]] = {
    DiverseGroups: ("beam_groups", {"beam_groups": "groups", "diversity_penalty": "penalty"}),
    VariableWidth: (None, {"prune_threshold": "threshold", "max_per_parent": "max_per_parent"}),
    FanOut: ("fan_out", {}),
    Sampling: ("sample", {"seed": "seed", "top_k": "top_k", "top_p": "top_p"}),
}
_CONSTRAINTS = {field.name for field in dataclasses.fields(Constraints)}
_PLAIN = {field.name for field in dataclasses.fields(BeamParams)} - {"constraints", "strategy"}
FLAT_SETTINGS = frozenset(
    _PLAIN
    | _CONSTRAINTS
    | {name for switch, own in _STRATEGIES.values() for name in (switch, *own) if name}
)


def _strategy(values: Mapping[str, Any]) -> Strategy | None:
    chosen: dict[str, Strategy] = {}
    for kind, (switch, own) in _STRATEGIES.items():
        given = [name for name in own if name in values]
        if switch and switch not in own and not isinstance(values.get(switch, False), bool):
            raise UsageError(f"{switch} must be true or false; got {values[switch]!r}.")
        if switch and values.get(switch, False) is False:
            if given:
                raise UsageError(f"{given[0]} has no effect without {switch}.")
        elif switch or given:
            try:
                chosen[switch or given[0]] = kind(**{own[name]: values[name] for name in given})
            except UsageError as error:
                field, rest = str(error).split(" ", 1)
                flat = next((name for name in own if own[name] == field), field)
                raise UsageError(f"{flat} {rest}") from error
    if len(chosen) > 1:
        raise UsageError(f"{' and '.join(chosen)} are different strategies; choose one.")
    return next(iter(chosen.values()), None)


def params_from_flat(settings: Mapping[str, Any]) -> BeamParams:
    """A value of None counts as not given."""
    values = {name: value for name, value in settings.items() if value is not None}
    if unknown := sorted(values.keys() - FLAT_SETTINGS):
        close = difflib.get_close_matches(unknown[0], FLAT_SETTINGS, 1)
        hint = f" Did you mean {close[0]}?" if close else ""
        raise UsageError(f"{unknown[0]} is not a search setting.{hint}")
    return BeamParams(
        **{name: values[name] for name in _PLAIN & values.keys()},
        constraints=Constraints(**{name: values[name] for name in _CONSTRAINTS & values.keys()}),
        strategy=_strategy(values),
    )
