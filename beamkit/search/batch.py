"""The settings of the requests in one step, as arrays."""

from functools import cached_property
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from beamkit.search.length import OFFSETS
from beamkit.search.memory import candidates_of
from beamkit.search.tables import grown, upload
from beamkit.types import SearchSpec

NO_TOKEN = -1

_FIELDS = np.dtype(
    [
        ("step", np.int64),  # tokens generated so far
        ("prompt_length", np.int64),
        ("width", np.int64),
        ("candidates", np.int64),
        ("min_tokens", np.int64),
        ("max_tokens", np.int64),
        ("length_penalty", np.float32),
        ("length_offset", np.int64),
        ("stop_when_full", np.bool_),
        ("never_stop_early", np.bool_),
        ("temperature", np.float32),
        ("forced_bos", np.int64),
        ("forced_eos", np.int64),
        ("ngram", np.int64),
        ("repetition_penalty", np.float32),
        ("renormalize", np.bool_),
        ("salt", np.uint64),
        ("strategy", np.int64),  # a number from an Interner; 0 is plain beam search
        ("fused", np.bool_),  # its tokens are scored by the fused kernel
    ],
    align=True,
)


class SettingsTable:
    """One row for each slot. It stays on the host, which therefore knows what a step needs."""

    def __init__(self) -> None:
        self.rows = np.zeros(0, _FIELDS)
        self.eos = np.full((0, 1), NO_TOKEN, np.int64)
        self.prefix = np.full((0, 1), NO_TOKEN, np.int64)  # by step; the last column stays empty

    def grow(self, slots: int) -> None:
        self.rows = grown(self.rows, (slots,), 0)
        self.eos = grown(self.eos, (slots, 1), NO_TOKEN)
        self.prefix = grown(self.prefix, (slots, 1), NO_TOKEN)

    def write(self, slot: int, spec: SearchSpec, strategy: int, fused: bool) -> None:
        values = {
            "step": 0,
            "prompt_length": len(spec.prompt_ids),
            "width": spec.beam_width,
            "candidates": candidates_of(spec),
            "min_tokens": spec.min_tokens,
            "max_tokens": spec.max_tokens,
            "length_penalty": spec.length_penalty,
            "length_offset": OFFSETS[spec.length_normalization],
            # Width 1 is greedy decoding, which ends at the first EOS.
            "stop_when_full": spec.early_stopping is True or spec.beam_width == 1,
            "never_stop_early": spec.early_stopping == "never",
            "temperature": spec.temperature,
            "forced_bos": NO_TOKEN if spec.forced_bos_id is None else spec.forced_bos_id,
            "forced_eos": NO_TOKEN if spec.forced_eos_id is None else spec.forced_eos_id,
            "ngram": spec.no_repeat_ngram_size,
            "repetition_penalty": spec.repetition_penalty,
            "renormalize": spec.renormalize,
            "salt": spec.salt,
            "strategy": strategy,
            "fused": fused,
        }
        self.rows[slot] = tuple(values[name] for name in _FIELDS.names or ())
        self.eos = grown(self.eos, (0, len(spec.eos_ids)), NO_TOKEN)
        self.eos[slot] = NO_TOKEN
        self.eos[slot, : len(spec.eos_ids)] = spec.eos_ids
        first = int(spec.forced_bos_id is not None)
        last = first + len(spec.prefix_ids)
        self.prefix = grown(self.prefix, (0, last + 1), NO_TOKEN)
        self.prefix[slot] = NO_TOKEN
        self.prefix[slot, first:last] = spec.prefix_ids


class Batch:
    """R requests, and which of their beams (`present`, [R, K]) make up the N rows of logits."""

    def __init__(
        self,
        table: SettingsTable,
        slots: NDArray[np.int64],
        present: NDArray[np.bool_],
        device: torch.device,
    ):
        self.slots, self.present, self.device = slots, present, device
        self.settings = table.rows.take(slots)
        self.eos = table.eos.take(slots, 0)
        self.prefix_token = table.prefix[
            slots, np.minimum(self.settings["step"], table.prefix.shape[1] - 1)
        ]
        self._places = np.flatnonzero(present)
        self.row_request = self._places // present.shape[1]
        self.row_beam = self._places - self.row_request * present.shape[1]

    def upload(self, array: NDArray[Any]) -> Tensor:
        return upload(array, self.device)

    def rows_of(self, chosen: NDArray[np.bool_]) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        """The rows of the `chosen` [R] requests, and the request of each of those rows."""
        rows = np.flatnonzero(chosen[self.row_request] if chosen.any() else ())
        return rows, self.row_request[rows]

    @cached_property
    def row_index(self) -> NDArray[np.int64]:
        """[R, K]: each beam's row; 0 for a beam that has none."""
        index = np.zeros(self.present.shape, np.int64)
        index.ravel()[self._places] = np.arange(len(self.row_request))
        return index

    @cached_property
    def last_step(self) -> NDArray[np.bool_]:
        return self.settings["step"] + 1 >= self.settings["max_tokens"]

    @cached_property
    def free_token(self) -> NDArray[np.int64]:
        """[R]: the forced BOS or EOS that is due, if any."""
        settings = self.settings
        opening = np.where(settings["step"] == 0, settings["forced_bos"], NO_TOKEN)
        ending = self.last_step & (settings["forced_eos"] != NO_TOKEN)
        return np.where(ending, settings["forced_eos"], opening)
