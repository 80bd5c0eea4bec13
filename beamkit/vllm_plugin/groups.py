"""The scheduler's beam groups: admitted, preempted and ended whole.

To vLLM's scheduler a group is one request, its leader. The other beams are shadow rows that exist
only in the scheduler's output and in the worker.
"""

import heapq
from collections.abc import Sequence
from typing import Any

import numpy as np

from beamkit.engines.vllm import wire
from beamkit.errors import RowError
from beamkit.search.tables import grown
from beamkit.search.transition import Readout
from beamkit.search.trellis import Path, Trellis
from beamkit.search.trellises import Trellises
from beamkit.vllm_plugin.blocks import BlockReferences, BlockSource, GroupBlocks
from beamkit.vllm_plugin.plan import GroupStep


class Group:
    def __init__(self, request_id: str, encoded: bytes, sources: Sequence[BlockSource]):
        self._encoded, self._sources = encoded, sources
        self.spec = wire.decode_spec(encoded)
        self.width = self.spec.beam_width
        self.prompt_length = len(self.spec.prompt_ids)
        self.rows = [request_id, *(f"{request_id}#{beam}" for beam in range(1, self.width))]
        self.leader: Any = None  # vLLM's NewRequestData, the pattern for the shadows'
        self.held_output: Any = None
        self.slot: int | None = None  # in `Progress`, from its first step
        # Free blocks to wait for before running, so that a restart does not end as the last did.
        self.wanted_blocks = self._least_blocks()
        self._start()

    def _start(self) -> None:
        self.trellis = Trellis(self.spec)
        self.forked = self.has_fresh_blocks = False
        self.opens_at = self.prompt_length  # the next position that needs new blocks
        self.blocks = {
            source.index: GroupBlocks(source, self.rows[0], self.width, self.prompt_length)
            for source in self._sources
        }

    def _least_blocks(self) -> int:
        return self.width * len(self._sources) if self.spec.max_tokens > 1 else 0

    def needed_blocks(self, position: int) -> int:
        return sum(blocks.needed(position) for blocks in self.blocks.values())

    def extend(self, position: int) -> None:
        for blocks in self.blocks.values():
            blocks.extend(position)
        self.opens_at = min(blocks.opens_at for blocks in self.blocks.values())
        self.has_fresh_blocks = True

    def announce(self) -> dict[int, list[int]]:
        """By KV cache group, the shadows' blocks that the worker has not yet been told of."""
        self.has_fresh_blocks = False
        return {index: blocks.announce() for index, blocks in self.blocks.items()}

    def step(self, position: int) -> GroupStep:
        """The step in which the leader takes in the token at `position`."""
        if position < self.prompt_length:
            return GroupStep(self.rows[:1], self.width, position, self._encoded)
        return GroupStep(self.rows, self.width, position, None)

    def answer(self) -> list[Path] | str:
        try:
            return self.trellis.best()
        except RowError as error:
            return str(error)

    def release(self) -> list[str]:
        """Return the shadows' blocks, and name the rows that the worker must forget."""
        for blocks in self.blocks.values():
            blocks.release()
        return self.rows[1:] if self.forked else []

    def restart(self) -> list[str]:
        """Go back to the prompt. The search is deterministic, so it ends as it would have."""
        held = sum(blocks.held for blocks in self.blocks.values())
        self.wanted_blocks = max(self.wanted_blocks, held + self._least_blocks())
        rows = self.release()
        self._start()
        return rows


class Progress:
    """Takes in a step's transition for all the groups that are under way, as arrays."""

    def __init__(self, sources: Sequence[BlockSource]):
        self._trellises = Trellises()
        self._references = {source.index: BlockReferences(source) for source in sources}
        self._free: list[int] = []
        self._slots = 0
        self._sizes = np.zeros((3, 0), np.int64)  # by slot: width, prompt length, steps taken

    def _start(self, group: Group) -> int:
        slot = group.slot = heapq.heappop(self._free) if self._free else self._slots
        self._slots = max(self._slots, slot + 1)
        self._sizes = grown(self._sizes, (3, self._slots), 0)
        self._sizes[:, slot] = group.width, group.prompt_length, 0
        self._trellises.start(slot, group.trellis)
        for index, references in self._references.items():
            references.start(slot, group.blocks[index])
        return slot

    def forget(self, group: Group) -> None:
        if group.slot is not None:
            self._trellises.drop(group.slot)
            heapq.heappush(self._free, group.slot)
            group.slot = None

    def take_in(self, groups: Sequence[Group | None], readout: Readout) -> None:
        """`groups` has one for each request of `readout`; None where it no longer counts."""
        found = [
            -1 if group is None else self._start(group) if group.slot is None else group.slot
            for group in groups
        ]
        slots = np.array(found)
        if not (counted := slots >= 0).all():
            slots, readout = slots[counted], Readout(readout.packed[counted])
        if not len(slots):
            return
        width, prompt_length, steps = self._sizes.take(slots, 1)
        self._sizes[2][slots] = steps + 1
        self._trellises.take_in(slots, readout)
        parents = readout.parents[:, : width.max()]
        in_group = np.arange(parents.shape[1]) < width[:, None]
        for references in self._references.values():
            references.follow(slots, parents, in_group, np.where(steps, prompt_length + steps, 0))
