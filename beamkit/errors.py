"""The errors that beamkit raises on purpose. Each message gives the cause and the remedy."""

import importlib
from types import ModuleType

from beamkit.messages import spelled


class BeamkitError(Exception):
    """The base of every error below. In Python, its message names keywords in place of flags."""

    def __str__(self) -> str:
        return spelled(super().__str__())


class UsageError(BeamkitError, ValueError):
    """A setting is invalid, or contradicts another."""


class UnsupportedError(BeamkitError):
    """The engine or the model cannot do what was asked."""


class ModelError(BeamkitError):
    """A model, tokenizer or adapter could not be loaded."""


class DataError(BeamkitError):
    """An input could not be read, or an output could not be written."""


class RowError(BeamkitError):
    """One row cannot be decoded. It becomes that row's `error`, and the job goes on."""


def first_line(error: BaseException) -> str:
    """The gist of another library's exception, for quoting in a message of ours."""
    lines = str(error).strip().splitlines()
    return lines[0] if lines else type(error).__name__


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise UnsupportedError(
            f"{module} cannot be imported ({first_line(error)}). Install beamkit's '{extra}' "
            f'extra: pip install ".[{extra}]" in a clone of beamkit.'
        ) from error
