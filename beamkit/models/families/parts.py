"""Pieces that several families share."""

from collections.abc import Iterator
from typing import Any

from torch import nn

from beamkit.models.linear import Linear, replace_modules


def drain(layers: nn.ModuleList) -> Iterator[Any]:
    """Take the layers out one by one, so that a model is never in memory twice."""
    while len(layers):
        yield layers.pop(0)


def packed_encoder(encoder: nn.Module) -> nn.Module:
    """transformers' own encoder, on faster projections."""
    replace_modules(encoder, nn.Linear, Linear.fuse)
    return encoder
