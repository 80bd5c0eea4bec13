"""The state of all running searches, and the step that advances any set of them at once."""

import heapq
import math
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import Any, Protocol

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from beamkit.constraints.guide import Guide
from beamkit.kernels.gate import is_accelerator
from beamkit.search.batch import Batch, SettingsTable
from beamkit.search.choosing import Requests, by_strategy, choose, requests_of
from beamkit.search.guides import Guidance, GuideRules
from beamkit.search.history import HistoryRules
from beamkit.search.memory import parts_within, row_cost
from beamkit.search.scoring import Scoring, TokenScores, fuses
from beamkit.search.strategies import Selection
from beamkit.search.strategies.beam import plain
from beamkit.search.tables import Interner, grown, row_bucket, upload
from beamkit.search.timing import Timer, untimed
from beamkit.search.transition import RECORD_ROWS, Transition, TransitionBuffers, empty_records
from beamkit.types import SearchSpec


class Replayer(Protocol):
    """Runs `work(*arrays, *tensors)` on the device, or replays an earlier call with the same `key`
    and shapes on these values. The `tensors` may be given up to `rows` rows."""

    def __call__(
        self,
        work: Callable[..., Tensor],
        key: Hashable,
        arrays: Sequence[NDArray[Any]],
        tensors: Sequence[Tensor] = (),
        rows: int = 0,
    ) -> Tensor: ...


class BeamSearch:
    """A pool of searches. Each has a slot; the lowest free slot is always given out first.

    `slots` and `width` preallocate the pool, which grows if it must. `buffers` is how many
    transitions may be on their way to the host at once.
    """

    def __init__(
        self,
        device: torch.device,
        slots: int = 8,
        width: int = 1,
        buffers: int = 2,
        timer: Timer = untimed,
        replayer: Replayer | None = None,
    ):
        self._device, self._timer, self._replayer = device, timer, replayer
        self._buffers = TransitionBuffers(device, buffers, slots * RECORD_ROWS * width)
        self._settings = SettingsTable()
        self._rules = HistoryRules(device)
        self._guides = GuideRules()
        self._scoring = Scoring(device, self._rules, timer)
        self._selections: Interner[Selection] = Interner()
        self._free: list[int] = []
        self._entering: list[int] = []
        self._row_costs = np.zeros((2, 0), np.int64)  # by slot
        # [S, 2, K]: the live beams' summed log-probabilities, and the best final scores.
        self._scores = torch.empty(0, 2, width, device=device)
        self._grow(slots)

    def _grow(self, slots: int) -> None:
        self._free += range(len(self._settings.rows), slots)
        self._row_costs = grown(self._row_costs, (2, slots), 0)
        self._settings.grow(slots)
        self._rules.grow(slots)

    @property
    def next_slot(self) -> int:
        return self._free[0] if self._free else len(self._settings.rows)

    @torch.inference_mode()
    def add(self, spec: SearchSpec, guide: Guide | None = None) -> int:
        """Start a search. Its first step takes one row of logits, that of beam 0."""
        if not self._free:
            self._grow(2 * len(self._settings.rows))
        slot = heapq.heappop(self._free)
        selection = Selection.of(spec)
        fused = fuses(spec, self._device)
        number = self._selections.acquire(selection) if selection else 0
        self._settings.write(slot, spec, number, fused)
        self._row_costs[:, slot] = row_cost(spec, fused)
        self._entering.append(slot)
        self._rules.add(slot, spec)
        if guide is not None:
            self._guides.add(slot, guide)
        return slot

    def remove(self, slot: int) -> None:
        if number := int(self._settings.rows["strategy"][slot]):
            self._selections.release(number)
        self._rules.remove(slot)
        self._guides.remove(slot)
        heapq.heappush(self._free, slot)

    def _admit(self, beams: int) -> None:
        """The device hears of all that were added at once, so adding one launches nothing."""
        self._scores = grown(self._scores, (len(self._settings.rows), 2, beams), -torch.inf)
        if self._entering:
            start = np.full(self._scores.shape[1:], -np.inf, np.float32)
            start[0, 0] = 0
            entering, self._entering = upload(np.array(self._entering), self._device), []
            self._scores[entering] = upload(start, self._device)
            self._rules.history.admit()

    @torch.inference_mode()
    def step(
        self,
        slots: NDArray[np.int64],
        present: NDArray[np.bool_],
        logits: Tensor,
        normalized: bool = False,
        order: Tensor | None = None,
        room: float = math.inf,
    ) -> Transition:
        """Advance the searches in `slots` [R] by one token, without waiting for the device.

        `present` [R, K] marks the beams that have a row in `logits` [N, V], in that order. It
        must cover every live beam, and K the widest request. With `normalized`, `logits` holds
        log-probabilities already. It may be overwritten, unless `order` [N] says which of its rows
        are meant. Requests go in turns if they would need more than `room` bytes at once.
        """
        self._admit(present.shape[1])
        per_logit, besides = self._row_costs.take(slots, 1).max(1).tolist()
        per_logit += 0 if order is None else logits.itemsize
        if present.size <= (most := room / (per_logit * logits.shape[1] + besides)):
            records = self._advance(slots, present, _taken(logits, order, slice(None)), normalized)
        else:
            records, done = empty_records(present.shape, self._device), 0
            # By their widths, since a strategy may spread a first step's one row over the beam.
            for part in parts_within(widths := self._settings.rows["width"][slots], most):
                beams = widths[part].max()
                rows = slice(done, done := done + int(present[part].sum()))
                records[part, :, :beams] = self._advance(
                    slots[part], present[part, :beams], _taken(logits, order, rows), normalized
                )
        self._settings.rows["step"][slots] += 1
        transition = Transition(records, self._buffers)
        self._guides.advance(slots, transition)
        return transition

    def _advance(
        self, slots: NDArray[np.int64], present: NDArray[np.bool_], logits: Tensor, normalized: bool
    ) -> Tensor:
        batch = Batch(self._settings, slots, present, self._device)
        # An accelerator is still busy with the model while the host makes whole masks.
        sifts = not (normalized or is_accelerator(self._device)) and batch.settings["fused"].all()
        with self._timer("constraints"):
            scores = self._scores.numpy()[:, 0] if sifts else None
            masks, sifter, guidance, fault = self._guides.consult(batch, logits.shape[1], scores)
        scored = self._scoring(batch, logits, masks, normalized, sifter)
        chosen = self._choose(batch, scored, guidance, requests_of(batch, fault))
        # Rows 3 and 9: the live beams' totals, and the best final scores.
        self._scores[batch.upload(batch.slots), :, : chosen.shape[2]] = chosen[:, 3::6]
        self._rules.history.advance(batch, chosen[:, :2])
        return chosen[:, :RECORD_ROWS]

    def _choose(
        self, batch: Batch, scored: TokenScores, guidance: Guidance, host: Requests[NDArray[Any]]
    ) -> Tensor:
        table, selections, count = self._scores, self._selections, len(batch.slots)

        def work(*inputs: Tensor) -> Tensor:
            requests, (logprobs, broken, *tokens) = inputs[: len(host)], inputs[len(host) :]
            if batch.settings["strategy"].any():
                select = partial(by_strategy, logprobs, batch, selections)
            else:
                select = partial(plain, logprobs, tokens=tokens[0] if tokens else None)
            return choose(select, table, broken, Requests(*requests), batch, guidance)

        tensors = [tensor for tensor in scored if tensor is not None]
        if self._replayer is None or scored.tokens is None or guidance.stopping is not None:
            return work(*map(batch.upload, host), *tensors)
        # The added requests repeat the last.
        index = np.arange(row_bucket(count))
        padded = [array.take(index, 0, mode="clip") for array in host]
        rows = len(index) * batch.present.shape[1]
        key = table.shape, int(batch.settings["candidates"].max())
        return self._replayer(work, key, padded, tensors, rows)[:count]


def _taken(logits: Tensor, order: Tensor | None, rows: slice) -> Tensor:
    return logits[rows] if order is None else logits.index_select(0, order[rows])
