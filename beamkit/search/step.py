"""The state of all running searches, and the step that advances any set of them at once."""

import heapq

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from beamkit.constraints.guide import Guide
from beamkit.search.batch import Batch, SettingsTable
from beamkit.search.frontier import Frontier, Outcome
from beamkit.search.guides import Guidance, GuideRules
from beamkit.search.history import HistoryRules
from beamkit.search.length import length_divisor
from beamkit.search.scoring import Scored, Scoring
from beamkit.search.strategies import Selection
from beamkit.search.strategies.beam import plain
from beamkit.search.tables import Interner, grown
from beamkit.search.timing import Timer, untimed
from beamkit.search.transition import RECORD_ROWS, Fault, Picks, Transition, TransitionBuffers
from beamkit.types import SearchSpec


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
    ):
        self._device, self._timer = device, timer
        self._buffers = TransitionBuffers(device, buffers, slots * RECORD_ROWS * width)
        self._settings = SettingsTable()
        self._history = HistoryRules(device)
        self._guides = GuideRules()
        self._scoring = Scoring(device, self._history, timer)
        self._selections: Interner[Selection] = Interner()
        self._free: list[int] = []
        # [S, 2, K]: the live beams' summed log-probabilities, and the best final scores.
        self._scores = torch.empty(0, 2, width, device=device)
        self._grow(slots)

    def _grow(self, slots: int) -> None:
        self._free += range(len(self._scores), slots)
        self._scores = grown(self._scores, (slots, 2, 0), -torch.inf)
        self._settings.grow(slots)
        self._history.grow(slots)

    @property
    def next_slot(self) -> int:
        return self._free[0] if self._free else len(self._scores)

    @torch.inference_mode()
    def add(self, spec: SearchSpec, guide: Guide | None = None) -> int:
        """Start a search. Its first step takes one row of logits, that of beam 0."""
        if not self._free:
            self._grow(2 * len(self._scores))
        slot = heapq.heappop(self._free)
        selection = Selection.of(spec)
        self._settings.write(slot, spec, self._selections.acquire(selection) if selection else 0)
        self._scores = grown(self._scores, (0, 2, spec.beam_width), -torch.inf)
        self._scores[slot].fill_(-torch.inf)
        self._scores[slot, 0, 0].zero_()
        self._history.add(slot, spec)
        if guide is not None:
            self._guides.add(slot, guide)
        return slot

    def remove(self, slot: int) -> None:
        if number := int(self._settings.rows["strategy"][slot]):
            self._selections.release(number)
        self._history.remove(slot)
        self._guides.remove(slot)
        heapq.heappush(self._free, slot)

    @torch.inference_mode()
    def step(
        self,
        slots: NDArray[np.int64],
        present: NDArray[np.bool_],
        logits: Tensor,
        normalized: bool = False,
    ) -> Transition:
        """Advance the searches in `slots` [R] by one token, without waiting for the device.

        `present` [R, K] marks the beams that have a row in `logits` [N, V], in that order. It
        must cover every live beam, and K the widest request. `logits` may be overwritten.
        With `normalized`, it holds log-probabilities already.
        """
        batch = Batch(self._settings, slots, present, self._device)
        slot, beams = batch.upload(slots), present.shape[1]
        self._scores = grown(self._scores, (0, 2, beams), -torch.inf)
        scores, finished = self._scores[slot, :, :beams].unbind(1)

        with self._timer("constraints"):
            masks, guidance = self._guides.consult(batch, logits.shape[1])
        scored = self._scoring(batch, logits, masks, normalized)
        # A dead beam borrows the row of its request's best, so no other row's NaN can reach it.
        rows = batch.upload(batch.row_index)
        rows = torch.where(scores > -torch.inf, rows, rows.gather(1, scores.argmax(1, True)))
        broken = (scored.broken[rows] & (scores > -torch.inf)).any(1)

        live, ended, finished = self._select(batch, scored, rows, scores, finished, guidance)
        fault = broken * int(Fault.NOT_A_NUMBER)
        if guidance.fault is not None:
            fault = torch.maximum(fault, guidance.fault)
        alive = (live.total > -torch.inf) & (fault == 0)[:, None]
        live = live._replace(parent=live.parent * alive, token=live.token * alive).where(alive)

        self._scores[slot, :, :beams] = torch.stack([live.total, finished], 1)
        self._history.advance(batch, live)
        self._settings.rows["step"][slots] += 1
        transition = Transition(live, ended, fault, self._buffers)
        self._guides.advance(transition)
        return transition

    def _select(
        self,
        batch: Batch,
        scored: Scored,
        rows: Tensor,
        scores: Tensor,
        finished: Tensor,
        guidance: Guidance,
    ) -> Outcome:
        """Run each strategy once, over all the requests that use it."""
        numbers = batch.settings["strategy"]
        if not numbers.any():
            frontier = _frontier(batch, slice(None), rows, scores, finished, guidance)
            return plain(scored.logprobs, frontier, scored.tokens)
        empty = torch.full_like(scores, -torch.inf)
        live, ended = (
            Picks(torch.zeros_like(rows), torch.zeros_like(rows), empty.clone(), empty.clone())
            for _ in range(2)
        )
        finished = finished.clone()
        for number in np.unique(numbers):
            chosen = np.flatnonzero(numbers == number)
            part = batch.upload(chosen), slice(int(batch.settings["width"][chosen].max()))
            frontier = _frontier(batch, chosen, rows[part], scores[part], finished[part], guidance)
            select = self._selections[number].selector() if number else plain
            outcome = select(scored.logprobs, frontier)
            parts = (*outcome.live, *outcome.ended, outcome.finished)
            for whole, values in zip((*live, *ended, finished), parts, strict=True):
                whole[part] = values
        return Outcome(live, ended, finished)


def _frontier(
    batch: Batch,
    chosen: slice | NDArray[np.intp],
    rows: Tensor,
    scores: Tensor,
    finished: Tensor,
    guidance: Guidance,
) -> Frontier:
    settings = batch.settings[chosen]
    length, penalty = settings["step"] + 1, settings["length_penalty"].astype(np.float64)
    horizon = np.where(settings["never_stop_early"] & (penalty > 0), settings["max_tokens"], length)
    counts = batch.upload(np.stack([settings["width"], settings["candidates"]], 1))
    divided = length_divisor([length, horizon], penalty, settings["length_offset"])
    divisors = batch.upload(divided.T.astype(np.float32))
    flags = batch.upload(np.stack([batch.last_step[chosen], settings["stop_when_full"]], 1))
    return Frontier(
        rows=rows,
        scores=scores,
        finished=finished,
        width=counts[:, :1],
        candidates=counts[:, 1:],
        eos=batch.upload(batch.eos[chosen]),
        last_step=flags[:, :1],
        divisor=divisors[:, :1],
        best_divisor=divisors[:, 1:],
        stop_when_full=flags[:, 1:],
        stopping=guidance.stopping,
        phrases=guidance.phrases,
        most_candidates=int(settings["candidates"].max()),
        step=settings["step"],
        salt=settings["salt"],
    )
