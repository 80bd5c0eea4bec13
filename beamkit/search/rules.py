"""Edits to the log-probabilities that need no state beyond a request's settings."""

import numpy as np
import torch
from torch import Tensor

from beamkit.search.batch import NO_TOKEN, Batch


def edits(batch: Batch) -> bool:
    """Whether `hold_back_eos` or `force_tokens` has anything to do."""
    forced = (batch.free_token != NO_TOKEN) | (batch.prefix_token != NO_TOKEN)
    return bool((forced | (batch.settings["step"] < batch.settings["min_tokens"])).any())


def hold_back_eos(batch: Batch, logprobs: Tensor) -> None:
    rows, requests = batch.rows_of(batch.settings["step"] < batch.settings["min_tokens"])
    if not len(rows):
        return
    eos = batch.eos[requests]
    places = (rows[:, None] * logprobs.shape[1] + eos)[eos != NO_TOKEN]
    if len(places):
        logprobs.view(-1).index_fill_(0, batch.upload(places), -torch.inf)


def force_tokens(batch: Batch, logprobs: Tensor) -> None:
    """A prefix token keeps its log-probability. A forced BOS or EOS is free, as in transformers."""
    free = batch.free_token
    forced = np.where(free != NO_TOKEN, free, batch.prefix_token)
    rows, requests = batch.rows_of(forced != NO_TOKEN)
    if not len(rows):
        return
    row, token = batch.upload(rows), batch.upload(forced[requests])
    kept = torch.where(batch.upload(free[requests] != NO_TOKEN), 0.0, logprobs[row, token])
    logprobs.index_fill_(0, row, -torch.inf)
    logprobs[row, token] = kept


def renormalize(batch: Batch, logprobs: Tensor) -> None:
    """For generation configs that ask for it, as Marian's do."""
    rows, _ = batch.rows_of(batch.settings["renormalize"])
    if len(rows):
        row = batch.upload(rows)
        # A row that allows nothing would become NaN.
        logprobs[row] = logprobs[row].log_softmax(1).nan_to_num_(-torch.inf, neginf=-torch.inf)
