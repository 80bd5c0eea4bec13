"""Projections, fused and laid out once for the fastest matrix product that the device has."""

from functools import partial
from typing import Any, Protocol

import torch
from torch import Tensor
from torch.nn import functional

from beamkit.kernels.bfloat16 import bfloat16_product, to_pair_panels
from beamkit.kernels.matmul import from_panels, panel_product, to_panels
from beamkit.models.memory import empty_like_shape, zeros_like_shape
from beamkit.search.tables import row_bucket

_ALIGNED_OUTPUTS = 8


class Dense(Protocol):
    """What a projection can be made from."""

    @property
    def bias(self) -> Tensor | None: ...

    def dense(self) -> Tensor:
        """The weight [out, in]."""


class Projection:
    """As the checkpoint has it, until it is packed. Its `weights` give outputs side by side."""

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


def float_bias(exact: Dense, outputs: int) -> Tensor:
    return torch.zeros(outputs, dtype=torch.float32) if exact.bias is None else exact.bias.float()


def _can_pack(weight: Tensor) -> bool:
    if weight.device.type != "cpu" or not torch.backends.mkldnn.is_available():
        return False
    if not hasattr(torch.ops.mkldnn, "_reorder_linear_weight"):
        return False
    if weight.dtype == torch.bfloat16:
        return bool(torch.ops.mkldnn._is_mkldnn_bf16_supported())
    return weight.dtype == torch.float32


def by_rows(kernel: Any, x: Tensor, outputs: int, *weights: Any) -> Tensor:
    """Run one of the CPU's products, which take rows and write into a given tensor."""
    flat = x.reshape(-1, x.shape[-1]).contiguous()
    out = empty_like_shape(x, flat.shape[0], outputs)
    kernel(flat, *weights, out)
    return out if x.dim() == 2 else out.view(*x.shape[:-1], outputs)


class Linear:
    """`x @ weight.T + bias`, with `weight` [out, in].

    On a CPU the weight is prepacked, for our kernel or else for oneDNN. torch's default product
    repacks it at every call, which at decoding's few rows costs as much as the arithmetic. On a
    GPU the outputs are padded: tensor cores need rows of whole 16 bytes, which the vocabularies of
    Marian, BART and NLLB do not make.
    """

    def __init__(self, weight: Tensor, bias: Tensor | None = None):
        weight = weight.detach()
        self._dtype, self._outputs = weight.dtype, len(weight)
        self.bias = None if bias is None else bias.detach().to(weight.dtype).clone()
        self._in_panels = panel_product.takes(weight)
        if self._in_panels:
            self._weight = to_panels(weight, partial(zeros_like_shape, weight, dense=True))
            self._start = float_bias(self, len(weight))
        elif _can_pack(weight):
            self._weight = torch.ops.mkldnn._reorder_linear_weight(weight.contiguous(), 64)
        elif not weight.is_cpu and weight.itemsize == 2 and len(weight) % _ALIGNED_OUTPUTS:
            extra = -len(weight) % _ALIGNED_OUTPUTS
            self._weight = functional.pad(weight, (0, 0, 0, extra))
            self.bias = None if self.bias is None else functional.pad(self.bias, (0, extra))
        else:
            self._weight = weight.contiguous()

    def dense(self) -> Tensor:
        if self._in_panels:
            return from_panels(self._weight, self._outputs)
        return self._weight.to_dense()

    def __call__(self, x: Tensor) -> Tensor:
        x = x.to(self._dtype)
        if self._in_panels:
            return by_rows(panel_product, x, self._outputs, self._weight, self._start)
        if not self._weight.is_mkldnn:
            return functional.linear(x, self._weight, self.bias)[..., : self._outputs]
        flat = x.reshape(-1, x.shape[-1])
        rows = len(flat)
        # oneDNN compiles and keeps a megabyte of kernel for each shape, so the shapes must be few.
        if padding := row_bucket(rows) - rows:
            flat = functional.pad(flat, (0, 0, 0, padding))
        out = torch.ops.mkldnn._linear_pointwise(flat, self._weight, self.bias, "none", [], "")
        return out[:rows].view(*x.shape[:-1], -1)


class Bfloat16Linear:
    """On the CPU kernel. Only the factors are rounded: it takes and gives float32."""

    def __init__(self, exact: Dense):
        weight = exact.dense()
        self._bias = float_bias(exact, len(weight))
        self._panels = to_pair_panels(weight, partial(zeros_like_shape, self._bias, dense=True))

    def __call__(self, x: Tensor) -> Tensor:
        return by_rows(bfloat16_product, x, self._bias.shape[0], self._panels, self._bias)
