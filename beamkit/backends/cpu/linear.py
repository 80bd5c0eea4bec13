"""Projections that are laid out once for a CPU's fastest matrix product.

torch's default product repacks its weight at every call, which at decoding's few rows costs as much
as the arithmetic.
"""

from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from beamkit.backends.host_memory import empty_like_shape, zeros_like_shape
from beamkit.backends.packing import Linear
from beamkit.kernels.bfloat16 import bfloat16_product, to_pair_panels
from beamkit.kernels.matmul import from_panels, panel_product, to_panels
from beamkit.models.projection import Dense
from beamkit.search.tables import row_bucket


def float_bias(exact: Dense, outputs: int) -> Tensor:
    return torch.zeros(outputs, dtype=torch.float32) if exact.bias is None else exact.bias.float()


def _can_pack(weight: Tensor) -> bool:
    if not torch.backends.mkldnn.is_available():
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


class PanelLinear:
    """In float32, on our kernel."""

    def __init__(self, weight: Tensor, bias: Tensor | None):
        self._panels = to_panels(weight, partial(zeros_like_shape, weight, dense=True))
        self.bias = weight.new_zeros(len(weight)) if bias is None else bias

    def dense(self) -> Tensor:
        return from_panels(self._panels, len(self.bias))

    def __call__(self, x: Tensor) -> Tensor:
        return by_rows(panel_product, x.float(), self.bias.shape[0], self._panels, self.bias)


class OneDnnLinear:
    def __init__(self, weight: Tensor, bias: Tensor | None):
        self._weight = torch.ops.mkldnn._reorder_linear_weight(weight.contiguous(), 64)
        self.bias = bias

    def dense(self) -> Tensor:
        weight: Tensor = self._weight.to_dense()
        return weight

    def __call__(self, x: Tensor) -> Tensor:
        flat = x.to(self._weight.dtype).reshape(-1, x.shape[-1])
        rows = len(flat)
        # oneDNN compiles and keeps a megabyte of kernel for each shape, so the shapes must be few.
        if padding := row_bucket(rows) - rows:
            flat = functional.pad(flat, (0, 0, 0, padding))
        out = torch.ops.mkldnn._linear_pointwise(flat, self._weight, self.bias, "none", [], "")
        return out[:rows].view(*x.shape[:-1], -1)


def exact_linear(weight: Tensor, bias: Tensor | None = None) -> PanelLinear | OneDnnLinear | Linear:
    """`x @ weight.T + bias`, with `weight` [out, in], by the best product for its type."""
    weight = weight.detach()
    bias = None if bias is None else bias.detach().to(weight.dtype).clone()
    if panel_product.takes(weight):
        return PanelLinear(weight, bias)
    return OneDnnLinear(weight, bias) if _can_pack(weight) else Linear.of(weight, bias)


class Bfloat16Linear:
    """On the CPU kernel. Only the factors are rounded: it takes and gives float32."""

    def __init__(self, exact: Dense):
        weight = exact.dense()
        self._bias = float_bias(exact, len(weight))
        self._panels = to_pair_panels(weight, partial(zeros_like_shape, self._bias, dense=True))

    def __call__(self, x: Tensor) -> Tensor:
        return by_rows(bfloat16_product, x, self._bias.shape[0], self._panels, self._bias)
