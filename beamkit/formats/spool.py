"""A temporary copy of what has been read, so that a later change to the file does no harm."""

import contextlib
import pickle
import tempfile
import weakref
from collections.abc import Iterable, Iterator
from typing import Any

from beamkit.errors import DataError


@contextlib.contextmanager
def using_temporary_folder() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise DataError(
            f"Cannot keep a copy of the input in {tempfile.gettempdir()}: {error.strerror}. "
            "Set TMPDIR to a folder with room."
        ) from error


class Spool:
    """Like a list, but in a file that has no name, and so ends with its process."""

    def __init__(self, items: Iterable[Any]):
        self._count = 0
        with using_temporary_folder():
            self._file = tempfile.TemporaryFile()  # noqa: SIM115
            weakref.finalize(self, self._file.raw.close)
            for item in items:
                pickle.dump(item, self._file)
                self._count += 1
            self._file.flush()

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[Any]:
        at = 0
        for _ in range(self._count):
            self._file.seek(at)  # another iterator may have moved it
            item, at = pickle.load(self._file), self._file.tell()
            yield item
