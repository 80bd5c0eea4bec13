"""A recipe's keys are a command's own options, so a recipe can say whatever the command can."""

import difflib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from beamkit.errors import UsageError


def normal(key: str) -> str:
    return key.replace("_", "-")


@dataclass(frozen=True)
class Keys:
    """`command` is Typer's. `name` is as typed, such as `score translation`."""

    name: str
    command: Any

    @staticmethod
    def find(root: Any, name: object) -> "Keys":
        known = dict(_commands(root))
        del known["run"]
        if not isinstance(name, str) or name not in known:
            raise UsageError(f"command must be one of {', '.join(known)}; got {name!r}.")
        return Keys(name, known[name])

    def _spellings(self) -> dict[str, tuple[Any, bool]]:
        """Each way to name a parameter, and whether that way turns it off."""
        found = {f"no-{key_of(own)}": (own, True) for own in self.command.params}
        for own in self.command.params:
            found |= {normal(name.lstrip("-")): (own, True) for name in own.secondary_opts}
            found |= {normal(name.lstrip("-")): (own, False) for name in own.opts}
        return found

    def __contains__(self, key: str) -> bool:
        return key in self._spellings()

    def lookup(self, key: str) -> tuple[Any, bool]:
        spellings = self._spellings()
        if normal(key) not in spellings:
            close = difflib.get_close_matches(normal(key), spellings, 1)
            hint = f"Did you mean {close[0]}?" if close else f"See beamkit {self.name} --help."
            raise UsageError(f"{key} is not an option of beamkit {self.name}. {hint}")
        return spellings[normal(key)]

    def choices(self, key: str, value: Any) -> tuple[str, list[Any]]:
        """The parameter's one name, and the values that the runs give it."""
        own, negated = self.lookup(key)
        swept = isinstance(value, list) and (
            not repeatable(own) or any(isinstance(item, list) for item in value)
        )
        values = value if swept else [value]
        if not values:
            raise UsageError(f"{key} is an empty list, so there would be no run.")
        for one in values:
            items = one if isinstance(one, list) and repeatable(own) else [one]
            if (is_flag(own) or negated) and not isinstance(one, bool):
                raise UsageError(f"{key} must be true or false; got {one!r}.")
            if negated and not one and not is_flag(own):
                raise UsageError(f"{key} can only be true. Give {key_of(own)} a value instead.")
            if not (is_flag(own) or negated or one is False or all(map(_is_value, items))):
                raise UsageError(f"{key} takes text or a number; got {one!r}.")
            if values.count(one) > 1:
                raise UsageError(f"{key} has the value {one!r} twice.")
        return key_of(own), [not one for one in values] if negated else values

    def arguments(self, values: Mapping[str, Any]) -> list[str]:
        """The command line. An option whose value is false is left out."""
        options: list[str] = []
        positional: list[str] = []
        for own in self.command.params:
            value = values.get(key_of(own))
            if is_flag(own) and value is not None:
                options += [_long(own)] if value else own.secondary_opts[:1]
            elif value is not None and value is not False:
                items = list(map(str, value if isinstance(value, list) else [value]))
                if own.param_type_name == "argument":
                    positional += items
                else:
                    options += [part for item in items for part in (_long(own), item)]
            elif own.required:
                raise UsageError(f"beamkit {self.name} needs a value for {key_of(own)}.")
        if any(item.startswith("-") and item != "-" for item in positional):
            return [*options, "--", *positional]
        return [*positional, *options]


def _commands(group: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, command in group.commands.items():
        if hasattr(command, "commands"):
            yield from _commands(command, f"{prefix}{name} ")
        else:
            yield prefix + name, command


def _long(parameter: Any) -> str:
    names: Sequence[str] = parameter.opts
    return next((name for name in names if name.startswith("--")), names[0])


def _is_value(value: Any) -> bool:
    return isinstance(value, str | int | float) and not isinstance(value, bool)


def key_of(parameter: Any) -> str:
    return normal(_long(parameter).lstrip("-"))


def is_flag(parameter: Any) -> bool:
    return bool(getattr(parameter, "is_flag", False))


def repeatable(parameter: Any) -> bool:
    return bool(parameter.multiple or parameter.nargs != 1)
