"""A group's generated KV blocks, and when each returns to vLLM's pool."""

from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray


class BlockSource(Protocol):
    """One of vLLM's KV cache groups that holds self-attention."""

    index: int
    block_size: int

    def take(self, count: int) -> list[Any]: ...

    def give_back(self, blocks: list[Any]) -> None: ...

    def give_back_leaders(self, request_id: str, column: int) -> None: ...


class GroupBlocks:
    """Every beam writes a column of the block table into a block of its own.

    Once the column is full, a beam takes over its parent's block by reference, on the device. This
    is the host's copy of those references. It runs a step behind, which is safe: a block that has
    lost its last reference can never gain another.
    """

    def __init__(self, source: BlockSource, request_id: str, width: int, prompt_length: int):
        self._source, self._request_id, self._width = source, request_id, width
        self._first = prompt_length // source.block_size
        # By column from `_first`: the shadows' blocks (the leader's are vLLM's own), which beams'
        # blocks are still held, and whose block each beam now refers to.
        self._shadows: list[list[Any]] = []
        self._held = np.zeros((0, width), bool)
        self._writer = np.zeros((0, width), np.int64)
        self._fresh: list[Any] = []

    @property
    def held(self) -> int:
        return self._first + int(self._held.sum())

    def needed(self, position: int) -> int:
        """Blocks that the shadows lack for writing at `position`."""
        return self._width - 1 if self._opens_column(position) else 0

    def _opens_column(self, position: int) -> bool:
        return position // self._source.block_size == self._first + len(self._shadows)

    def extend(self, position: int) -> None:
        if self._opens_column(position):
            self._fresh = self._source.take(self._width - 1)
            self._shadows.append(self._fresh)
            self._held = np.vstack([self._held, np.ones(self._width, bool)])
            self._writer = np.vstack([self._writer, np.arange(self._width)])

    def announce(self) -> list[int]:
        """The ids of the shadows' blocks that the worker has not yet been told of."""
        fresh, self._fresh = self._fresh, []
        return [block.block_id for block in fresh]

    def follow(self, parents: NDArray[np.int64], position: int) -> None:
        """Apply the transition that precedes the write at `position`."""
        full = position // self._source.block_size - self._first
        if full <= 0:
            return
        writer = self._writer[:full] = self._writer[:full, parents]
        referred = np.zeros((full, self._width), bool)
        np.put_along_axis(referred, writer, True, 1)
        for column, beam in np.argwhere(self._held[:full] & ~referred).tolist():
            if beam:
                self._source.give_back([self._shadows[column][beam - 1]])
            else:
                self._source.give_back_leaders(self._request_id, self._first + column)
        self._held[:full] = referred

    def release(self) -> None:
        held = np.argwhere(self._held[:, 1:]).tolist()
        self._source.give_back([self._shadows[column][beam] for column, beam in held])
        self._held[:] = False
