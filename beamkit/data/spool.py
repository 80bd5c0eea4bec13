"""Temporary copies, for an input that has to be read more than once and cannot be, or slowly."""

import json
import os
import tempfile
import weakref
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from beamkit.errors import DataError


class Spool:
    """A file that lasts as long as this object."""

    def __init__(self, blocks: Iterable[bytes]):
        try:
            descriptor, self.path = tempfile.mkstemp(prefix="beamkit-")
            weakref.finalize(self, Path(self.path).unlink, missing_ok=True)
            with os.fdopen(descriptor, "wb") as file:
                file.writelines(blocks)
        except OSError as error:
            raise DataError(
                f"Cannot keep a copy of the input in {tempfile.gettempdir()}: {error.strerror}. "
                "Set TMPDIR to a folder with room."
            ) from error


class ValueSpool(Spool):
    def __init__(self, values: Iterable[Any]):
        super().__init__(json.dumps(value).encode() + b"\n" for value in values)

    def __iter__(self) -> Iterator[Any]:
        with Path(self.path).open("rb") as file:
            yield from map(json.loads, file)
