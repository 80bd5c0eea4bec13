"""From a model's logits to the log-probabilities that a strategy chooses among."""

from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import embedding

from beamkit.constraints.bits import no_tokens
from beamkit.kernels.top_tokens import MOST_TOKENS, top_tokens
from beamkit.search import rules
from beamkit.search.batch import NO_TOKEN, Batch
from beamkit.search.guides import Masks, Sifter
from beamkit.search.history import HistoryRules
from beamkit.search.memory import candidates_of
from beamkit.search.sifting import DEPTH
from beamkit.search.strategies import Selection
from beamkit.search.timing import Timer
from beamkit.types import SearchSpec


class TokenScores(NamedTuple):
    logprobs: Tensor  # [N, V]; or [N, C], of `tokens` alone
    broken: Tensor  # [N]: the logits were no distribution
    tokens: Tensor | None = None


def fuses(spec: SearchSpec, device: torch.device) -> bool:
    """Plain beam search looks no further than each beam's best, and its rules only add."""
    is_plain = Selection.of(spec) is None and spec.repetition_penalty == 1
    return is_plain and candidates_of(spec) <= MOST_TOKENS and top_tokens.runs_on(device)


class Scoring:
    def __init__(self, device: torch.device, history: HistoryRules, timer: Timer):
        self._history, self._timer = history, timer
        # Row b is what the byte b of a bit mask adds to its eight tokens.
        bits = torch.arange(256)[:, None] >> torch.arange(8) & 1
        self._penalties = torch.where(bits.bool(), 0.0, -torch.inf).to(device)
        self._spare = torch.empty(0)

    def __call__(
        self, batch: Batch, logits: Tensor, masks: Masks, normalized: bool, sifter: Sifter | None
    ) -> TokenScores:
        if normalized:
            return self._whole(batch, logits, logits.new_zeros(len(logits)), masks)
        settings = batch.settings
        if not (fused := settings["fused"]).any():
            return self._whole(batch, *_log_softmax(batch, logits), masks)
        best = self._best(batch, logits, masks, settings["candidates"] * fused, sifter)
        if fused.all():
            return best
        # The two ways round differently, so a request keeps to its own whoever is beside it.
        whole = self._whole(batch, *_log_softmax(batch, logits), masks)
        assert best.tokens is not None
        rows = batch.upload(batch.rows_of(fused)[0])
        places = (rows[:, None] * logits.shape[1] + best.tokens[rows]).flatten()
        whole.logprobs.index_fill_(0, rows, -torch.inf)
        whole.logprobs.view(-1).scatter_reduce_(0, places, best.logprobs[rows].flatten(), "amax")
        return whole

    def _edit(self, batch: Batch, logprobs: Tensor, normalizer: Tensor) -> None:
        self._history.apply(batch, logprobs, normalizer)
        if rules.edits(batch):
            rules.hold_back_eos(batch, logprobs)
            rules.force_tokens(batch, logprobs)

    def _whole(
        self, batch: Batch, logprobs: Tensor, normalizer: Tensor, masks: Masks
    ) -> TokenScores:
        broken = logprobs[:, 0].isnan()
        with self._timer("constraints"):
            self._edit(batch, logprobs, normalizer)
            rules.renormalize(batch, logprobs)
            if masks:
                allowed = batch.upload(np.stack(list(masks.values()))).int()
                mask = embedding(allowed, self._penalties).flatten(1)[:, : logprobs.shape[1]]
                if len(masks) == len(logprobs):
                    logprobs += mask
                else:
                    logprobs.index_add_(0, batch.upload(np.array(list(masks))), mask)
        return TokenScores(logprobs, broken)

    def _zeros(self, logits: Tensor) -> Tensor:
        """A CPU's are kept from step to step, since its allocator would map new pages each time."""
        if logits.device.type != "cpu":
            return logits.new_zeros(logits.shape, dtype=torch.float32)
        if len(self._spare) < logits.numel():
            self._spare = torch.empty(logits.numel(), dtype=torch.float32)
        return self._spare[: logits.numel()].view(logits.shape).zero_()

    def _best(
        self,
        batch: Batch,
        logits: Tensor,
        masks: Masks,
        counts: NDArray[np.int64],
        sifter: Sifter | None,
    ) -> TokenScores:
        """Each row's best, as many as its request has in `counts` [R].

        The same rules write into zeros, which the fused kernel adds as it reads the logits.
        """
        edits = allowed = None
        with self._timer("constraints"):
            if self._history.edits(batch) or rules.edits(batch):
                edits = self._zeros(logits)
                self._edit(batch, edits, edits.new_zeros(len(edits)))
            if masks:
                bits = np.tile(~no_tokens(logits.shape[1]), (len(logits), 1))
                bits[list(masks)] = list(masks.values())
                allowed = batch.upload(bits)
        # A token that is forced for free is all that its row allows, so renormalising gives it 0.
        free = batch.free_token != NO_TOKEN
        heat = batch.upload(batch.settings["temperature"][batch.row_request])
        renormalize = batch.upload((batch.settings["renormalize"] | free)[batch.row_request])
        if sifter:
            counts = np.where(sifter.requests, max(DEPTH, counts.max()), counts)
        top = top_tokens(logits, heat, edits, renormalize, allowed, most := int(counts.max()))
        with self._timer("constraints"):
            if sifter and (whole := sifter.sift(top.logprob.numpy(), top.token.numpy())):
                rows, allowed = list(whole), torch.from_numpy(np.stack(list(whole.values())))
                edits = None if edits is None else edits[rows]
                again = top_tokens(
                    logits[rows], heat[rows], edits, renormalize[rows], allowed, most
                )
                top.logprob[rows], top.token[rows] = again.logprob, again.token
        if counts.min() < counts.max():
            beyond = np.arange(top.token.shape[1]) >= counts[batch.row_request, None]
            top.logprob.masked_fill_(batch.upload(beyond), -torch.inf)
        return TokenScores(top.logprob, top.broken, top.token)


def _log_softmax(batch: Batch, logits: Tensor) -> tuple[Tensor, Tensor]:
    """Log-probabilities [N, V] in float32, and what was subtracted from each row [N]."""
    logits = logits.float().contiguous()
    if ((temperature := batch.settings["temperature"]) != 1).any():
        logits /= batch.upload(temperature[batch.row_request, None])
    if not (batch.settings["repetition_penalty"] != 1).any():
        return torch.log_softmax(logits, 1, out=logits), logits.new_empty(0)
    peak = logits.amax(1)
    logprobs = torch.log_softmax(logits, 1, out=logits)
    return logprobs, peak - logprobs.amax(1)
