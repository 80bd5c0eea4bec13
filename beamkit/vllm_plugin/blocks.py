"""The groups' generated KV blocks, and when each returns to vLLM's pool.

Every beam writes a column of the block table into a block of its own. Once the column is full, a
beam takes over its parent's block by reference, on the device. This is the host's copy of those
references. It runs a step behind, which is safe: a block that has lost its last reference can never
gain another.
"""

from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from beamkit.search.tables import grown


class BlockSource(Protocol):
    """One of vLLM's KV cache groups that holds self-attention."""

    index: int
    block_size: int

    def take(self, count: int) -> list[Any]: ...

    def give_back(self, blocks: list[Any]) -> None: ...

    def give_back_leaders(self, request_id: str, column: int) -> None: ...


class GroupBlocks:
    """One group's blocks are a tree: each continues a block of the column before it."""

    def __init__(self, source: BlockSource, request_id: str, width: int, prompt_length: int):
        self._source, self._request_id, self.width = source, request_id, width
        self._first = prompt_length // source.block_size
        self.opens_at = self._first * source.block_size  # the position that needs a new column
        # By column from `_first`, and by the beam that wrote it: the blocks still held (the
        # leader's are vLLM's own), and for each full column, whose block each continues.
        self._held: list[dict[int, Any]] = []
        self._continues: list[list[int]] = []
        self._fresh: list[Any] = []

    @property
    def held(self) -> int:
        return self._first + sum(map(len, self._held))

    def needed(self, position: int) -> int:
        """Blocks that the shadows lack for writing at `position`."""
        return self.width - 1 if position >= self.opens_at else 0

    def extend(self, position: int) -> None:
        if position >= self.opens_at:
            self._fresh = self._source.take(self.width - 1)
            self._held.append(dict(enumerate([None, *self._fresh])))
            self.opens_at += self._source.block_size

    def announce(self) -> list[int]:
        """The ids of the shadows' blocks that the worker has not yet been told of."""
        fresh, self._fresh = self._fresh, []
        return [block.block_id for block in fresh]

    def close_column(self, continues: list[int]) -> None:
        self._continues.append(continues)

    def drop(self, writer: int, freed: list[Any]) -> None:
        """Let go of a block of the newest full column, and of those that only it continued."""
        for column in reversed(range(len(self._continues))):
            held, continues = self._held[column], self._continues[column]
            if (block := held.pop(writer)) is not None:
                freed.append(block)
            else:
                self._source.give_back_leaders(self._request_id, self._first + column)
            writer = continues[writer]
            if writer in map(continues.__getitem__, held):
                break

    def release(self) -> None:
        shadows = [block for held in self._held for block in held.values() if block is not None]
        self._source.give_back(shadows)
        self._held = []


class BlockReferences:
    """For all groups at once, whose block of its newest full column each beam refers to.

    Python's time is spent only where a column fills or a block is lost.
    """

    def __init__(self, source: BlockSource):
        self._source = source
        self._groups: dict[int, GroupBlocks] = {}
        self._writer = np.zeros((0, 1), np.int64)  # [S, K]
        self._held = np.zeros((0, 1), bool)  # [S, K], by writer

    def start(self, slot: int, blocks: GroupBlocks) -> None:
        shape = slot + 1, blocks.width
        self._writer, self._held = grown(self._writer, shape, 0), grown(self._held, shape, False)
        self._groups[slot], self._writer[slot], self._held[slot] = blocks, 0, False

    def follow(
        self,
        slots: NDArray[np.int64],
        parents: NDArray[np.int64],
        in_group: NDArray[np.bool_],
        filled: NDArray[np.int64],
    ) -> None:
        """Apply a transition [R, K]. `filled` [R] is how many positions each group has written,
        or 0 if that is its prompt alone."""
        beams = parents.shape[1]
        writer, held = self._writer[slots, :beams], self._held[slots, :beams]
        closing = np.flatnonzero((filled % self._source.block_size == 0) & (filled > 0))
        for slot, continues in zip(slots[closing].tolist(), writer[closing].tolist(), strict=True):
            self._groups[slot].close_column(continues)
        writer[closing], held[closing] = np.arange(beams), in_group[closing]

        offsets = np.arange(0, writer.size, beams)[:, None]
        writer = writer.take(np.where(in_group, parents, parents[:, :1]) + offsets)
        referred = np.zeros(writer.shape, bool)
        referred.ravel()[writer + offsets] = True
        self._writer[slots, :beams], self._held[slots, :beams] = writer, held & referred
        request, lost = np.divmod(np.flatnonzero(held & ~referred), beams)
        freed: list[Any] = []
        for slot, beam in zip(slots[request].tolist(), lost.tolist(), strict=True):
            self._groups[slot].drop(beam, freed)
        self._source.give_back(freed)
