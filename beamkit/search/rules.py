"""The rules that need no state beyond a request's settings, as arrays for a step's rows."""

from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from beamkit.kernels.top_tokens import NO_EDIT, Edits
from beamkit.search.batch import NO_TOKEN, Batch

Array = TypeVar("Array")


class RowRules(NamedTuple, Generic[Array]):
    """For N rows. Where no rule edits any row, the last four have no rows."""

    temperature: Array
    renormalize: Array
    token: Array  # this and the next two are as in `Edits`
    amount: Array
    only: Array
    is_free: Array  # `only` is a forced BOS or EOS, which costs nothing, as in transformers


_UNEDITED: tuple[NDArray[Any], ...] = (
    np.zeros((0, 0), np.int64),
    np.zeros((0, 0), np.float32),
    *np.zeros((2, 0), np.int64),
)


def rules_of(batch: Batch, looks_back: bool) -> RowRules[NDArray[Any]]:
    """With `looks_back`, other rules will add their edits to these."""
    settings, request = batch.settings, batch.row_request
    is_free = batch.free_token != NO_TOKEN
    only = np.where(is_free, batch.free_token, batch.prefix_token)
    # A free token is all that its row allows, so renormalising gives it 0.
    always = (
        settings["temperature"].take(request),
        (settings["renormalize"] | is_free).take(request),
    )
    biases, is_early = settings["biases"].max(), settings["step"] < settings["min_tokens"]
    if not (looks_back or biases or is_early.any() or only.max() != NO_TOKEN):
        return RowRules(*always, *_UNEDITED)
    shape = len(settings), biases + batch.eos.shape[1]
    token, amount = np.empty(shape, np.int64), np.full(shape, -np.inf, np.float32)
    token[:, :biases] = batch.table.bias_token[:, :biases].take(batch.slots, 0)
    amount[:, :biases] = batch.table.bias_amount[:, :biases].take(batch.slots, 0)
    token[:, biases:] = np.where(is_early[:, None] & (batch.eos != NO_TOKEN), batch.eos, NO_EDIT)
    return RowRules(*always, *(part.take(request, 0) for part in (token, amount, only, is_free)))


def all_edits(rules: RowRules[Tensor], looking_back: list[Tensor]) -> Edits | None:
    """`looking_back` has the tokens and amounts of the rules that read a beam's history."""
    if not len(token := rules.token):
        return None
    amount = rules.amount
    if looking_back:
        pairs = zip((token, amount), looking_back, strict=True)
        token, amount = (torch.cat(pair, 1) for pair in pairs)
    return Edits(token.masked_fill(rules.is_free[:, None], NO_EDIT), amount, rules.only)


def force_tokens(batch: Batch, logprobs: Tensor) -> None:
    """A prefix token keeps its log-probability, and a free one gets 0."""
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
