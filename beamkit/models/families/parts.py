"""Reading the pieces that several families share out of transformers' modules."""

from collections.abc import Iterator
from typing import Any

from torch import nn

from beamkit.models.layers import Activation, LayerNorm, RmsNorm


def drain(layers: nn.ModuleList) -> Iterator[Any]:
    """Take the layers out one by one, so that a weight is freed once it has been packed."""
    while len(layers):
        yield layers.pop(0)


def layer_norm(module: Any) -> LayerNorm:
    return LayerNorm(module.weight, module.bias, module.eps)


def rms_norm(module: Any) -> RmsNorm:
    return RmsNorm(module.weight, module.variance_epsilon)


def activation(name: str, module: nn.Module) -> Activation:
    return Activation(name, dict(module.state_dict()))
