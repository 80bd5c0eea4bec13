"""Log-softmax and each row's best tokens."""

import torch
from torch import Tensor

from beamkit.kernels.cpu.compiled import Array, Compiled
from beamkit.kernels.top_tokens import TopTokens

ROWS = 8  # of an item
_rows = Compiled(
    "top_tokens.rows",
    *(Array(2), Array(1), Array(2), Array(1, torch.bool), Array(2, torch.uint8)),
    *(Array(2), Array(2, torch.int64), Array(1, torch.bool)),
)


def launch(
    logits: Tensor,
    temperature: Tensor,
    edits: Tensor | None,
    renormalize: Tensor,
    allowed: Tensor | None,
    count: int,
) -> TopTokens:
    top = TopTokens.empty(logits, count)
    _rows(
        -(-len(logits) // ROWS),
        logits.float().contiguous(),
        temperature,
        torch.empty(0, 0, dtype=torch.float32) if edits is None else edits,
        renormalize,
        torch.empty(0, 0, dtype=torch.uint8) if allowed is None else allowed,
        *top,
    )
    return top
