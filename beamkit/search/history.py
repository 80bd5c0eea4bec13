"""Each beam's tokens on the device, kept only for requests whose rules look back."""

import numpy as np
import torch
from torch import Tensor

from beamkit.constraints.history import PAD, SequenceBias, penalize_repeats
from beamkit.kernels.ngrams import block_ngrams
from beamkit.search.batch import Batch
from beamkit.search.tables import Interner, grown, upload
from beamkit.search.transition import Picks
from beamkit.types import SearchSpec


class HistoryRules:
    """Sequence bias, the repetition penalty and n-gram blocking, in transformers' order."""

    def __init__(self, device: torch.device):
        self._device = device
        self._tokens = torch.full((0, 0, 0), PAD, dtype=torch.int32, device=device)  # [S, K, T]
        self._tracked = np.zeros(0, bool)
        self._bias_number = np.zeros(0, np.int64)
        self._bias_numbers: Interner[tuple[tuple[tuple[int, ...], float], ...]] = Interner()
        self._biases: dict[int, SequenceBias] = {}

    def grow(self, slots: int) -> None:
        self._tracked = grown(self._tracked, (slots,), False)
        self._bias_number = grown(self._bias_number, (slots,), 0)

    def add(self, slot: int, spec: SearchSpec) -> None:
        context = 0
        if spec.sequence_bias:
            number = self._bias_number[slot] = self._bias_numbers.acquire(spec.sequence_bias)
            if number not in self._biases:
                self._biases[number] = SequenceBias(spec.sequence_bias, self._device)
            context = self._biases[number].context
        tracked = bool(context or spec.no_repeat_ngram_size or spec.repetition_penalty != 1)
        self._tracked[slot] = tracked
        if tracked:
            prompt = upload(np.array(spec.prompt_ids, np.int32), self._device)
            length = max(len(prompt) + spec.max_tokens + 1, context)
            shape = (len(self._tracked), spec.beam_width, length)
            self._tokens = grown(self._tokens, shape, PAD, right_aligned=True)
            self._tokens[slot] = PAD
            self._tokens[slot, :, -len(prompt) :] = prompt

    def remove(self, slot: int) -> None:
        number = int(self._bias_number[slot])
        if number and self._bias_numbers.release(number):
            del self._biases[number]
        self._bias_number[slot] = 0

    def _history(self, batch: Batch, chosen: np.ndarray, length: int = 0) -> tuple[Tensor, Tensor]:
        """The rows of the `chosen` requests, and their last `length` tokens (0: all of them)."""
        rows, requests = batch.rows_of(chosen)
        length = length or _longest(batch, chosen)
        slot, beam = batch.upload(batch.slots[requests]), batch.upload(batch.row_beam[rows])
        return batch.upload(rows), self._tokens[slot, beam, -length:].long()

    def edits(self, batch: Batch) -> bool:
        return bool(self._tracked[batch.slots].any() or self._bias_number[batch.slots].any())

    def apply(self, batch: Batch, logprobs: Tensor, normalizer: Tensor) -> None:
        """`normalizer` [N] is what log-softmax subtracted from each row."""
        numbers = self._bias_number[batch.slots]
        for number in np.unique(numbers[numbers > 0]):
            bias, chosen = self._biases[number], numbers == number
            if bias.context:
                bias.apply(logprobs, *self._history(batch, chosen, bias.context))
            else:
                rows = batch.upload(batch.rows_of(chosen)[0])
                bias.apply(logprobs, rows, rows.new_empty(len(rows), 0))

        settings = batch.settings
        if (chosen := settings["repetition_penalty"] != 1).any():
            rows, history = self._history(batch, chosen)
            own = settings[batch.rows_of(chosen)[1]]
            # transformers decodes width 1 greedily, and there it penalises the raw logits.
            offset = torch.where(batch.upload(own["width"] == 1), normalizer[rows], 0)
            penalty = batch.upload(own["repetition_penalty"])
            penalize_repeats(logprobs, rows, history, penalty, offset)
        if (chosen := settings["ngram"] > 0).any():
            size = settings["ngram"][batch.rows_of(chosen)[1]]
            rows, history = self._history(batch, chosen)
            block_ngrams(logprobs, rows, history, batch.upload(size), int(size.max()))

    def advance(self, batch: Batch, live: Picks) -> None:
        chosen = self._tracked[batch.slots]
        if not chosen.any():
            return
        request, slot = batch.upload(np.flatnonzero(chosen)), batch.upload(batch.slots[chosen])
        beams = int(batch.settings["width"][chosen].max())
        length = min(_longest(batch, chosen), self._tokens.shape[2] - 1)
        inherited = self._tokens[slot[:, None], live.parent[request, :beams], -length:]
        token = live.token[request, :beams, None].int()
        self._tokens[slot, :beams, -length - 1 :] = torch.cat([inherited, token], 2)


def _longest(batch: Batch, chosen: np.ndarray) -> int:
    return int((batch.settings["prompt_length"] + batch.settings["step"])[chosen].max())
