"""A temporary copy of what has been read, so that a later change to the file does no harm."""

import contextlib
import pickle
import tempfile
import weakref
from collections.abc import Iterable, Iterator
from typing import Any

from beamkit.errors import DataError

_BLOCK_BYTES = 2**16


@contextlib.contextmanager
def using_temporary_folder() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise DataError(
            f"Cannot keep a copy of the input in {tempfile.gettempdir()}: {error.strerror}. "
            "Set TMPDIR to a folder with room."
        ) from error


def _blocks(items: Iterable[Any]) -> Iterator[list[bytes]]:
    """The items pickled, and gathered so that a short row does not cost a read of its own."""
    block, size = [], 0
    for item in items:
        block.append(data := pickle.dumps(item))
        if (size := size + len(data)) >= _BLOCK_BYTES:
            yield block
            block, size = [], 0
    if block:
        yield block


class Spool:
    """Like a list, but in a file that has no name, and so ends with its process."""

    def __init__(self, items: Iterable[Any]):
        self._count = 0
        with using_temporary_folder():
            self._file = tempfile.TemporaryFile()  # noqa: SIM115
            weakref.finalize(self, self._file.raw.close)
            for block in _blocks(items):
                pickle.dump(block, self._file)
                self._count += len(block)
            self._file.flush()

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[Any]:
        at, left = 0, self._count
        while left:
            self._file.seek(at)  # another iterator may have moved it
            block, at = pickle.load(self._file), self._file.tell()
            left -= len(block)
            yield from map(pickle.loads, block)
