"""Pieces that several families share."""

from collections.abc import Callable, Iterator
from typing import Any

from torch import Tensor, nn

from beamkit.models.linear import pack_linears


def drain(layers: nn.ModuleList) -> Iterator[Any]:
    """Take the layers out one by one, so that a model is never in memory twice."""
    while len(layers):
        yield layers.pop(0)


def packed_encoder(encoder: nn.Module) -> Callable[[Tensor, Tensor], Tensor]:
    """transformers' own encoder, on faster projections."""
    pack_linears(encoder)
    return lambda tokens, mask: encoder(input_ids=tokens, attention_mask=mask)[0]
