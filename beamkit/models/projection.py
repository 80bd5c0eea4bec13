"""A projection as the checkpoint has it. A back end packs it for the products that it has."""

from typing import Any, Protocol

import torch
from torch import Tensor
from torch.nn import functional


class Dense(Protocol):
    """What a projection can be made from."""

    @property
    def bias(self) -> Tensor | None: ...

    def dense(self) -> Tensor:
        """The weight [out, in]."""


class Projection:
    """Its `weights` give outputs side by side."""

    def __init__(self, weights: list[Tensor], bias: Tensor | None):
        self.weights, self.bias = weights, bias
        self.massive_inputs: list[int] = []

    @staticmethod
    def of(*parts: Any) -> "Projection":
        """From torch's linear modules, which all take the same input."""
        weights = [part.weight for part in parts]
        if all(part.bias is None for part in parts):
            return Projection(weights, None)
        zeros = weights[0].new_zeros
        biases = [zeros(len(part.weight)) if part.bias is None else part.bias for part in parts]
        return Projection(weights, torch.cat(biases))

    def dense(self) -> Tensor:
        return self.weights[0].detach() if len(self.weights) == 1 else torch.cat(self.weights)

    def __call__(self, x: Tensor) -> Tensor:
        return functional.linear(x, self.dense(), self.bias)


class Head(Projection):
    """The projection onto the vocabulary."""
