"""The scheduler's policy for beam groups: admitted, preempted and ended whole.

To vLLM's scheduler a group is one request, its leader. The other beams are shadow rows that exist
only in the scheduler's output and in the worker.
"""

from collections.abc import Sequence
from typing import Any

from beamkit.engines.vllm import wire
from beamkit.errors import RowError
from beamkit.search.transition import Record
from beamkit.search.trellis import Path, Trellis
from beamkit.vllm_plugin.blocks import BlockSource, GroupBlocks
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
        # Free blocks to wait for before running, so that a restart does not end as the last did.
        self.wanted_blocks = self._least_blocks()
        self._start()

    def _start(self) -> None:
        self.trellis = Trellis(self.spec)
        self.forked = False
        self._steps = 0
        self.blocks = {
            source.index: GroupBlocks(source, self.rows[0], self.width, self.prompt_length)
            for source in self._sources
        }

    def _least_blocks(self) -> int:
        return self.width * len(self._sources) if self.spec.max_tokens > 1 else 0

    def step(self, position: int) -> GroupStep:
        """The step in which the leader takes in the token at `position`."""
        if position < self.prompt_length:
            return GroupStep(self.rows[:1], self.width, position, self._encoded)
        return GroupStep(self.rows, self.width, position, None)

    def ingest(self, record: Record) -> None:
        self.trellis.append(record)
        if not self.trellis.done:
            for blocks in self.blocks.values():
                blocks.follow(record.parents[: self.width], self.prompt_length + self._steps)
        self._steps += 1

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
