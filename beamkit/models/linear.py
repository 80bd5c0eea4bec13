"""Projections, fused and laid out once for the fastest matrix product that the device has."""

from collections.abc import Callable
from functools import partial
from typing import TypeVar

import torch
from torch import Tensor, nn
from torch.nn import functional

from beamkit.kernels.matmul import from_panels, panel_product, to_panels
from beamkit.models.memory import empty_like_shape, zeros_like_shape
from beamkit.search.tables import row_bucket

Part = TypeVar("Part", bound=nn.Module)
_ALIGNED_OUTPUTS = 8


def _can_pack(weight: Tensor) -> bool:
    if weight.device.type != "cpu" or not torch.backends.mkldnn.is_available():
        return False
    if not hasattr(torch.ops.mkldnn, "_reorder_linear_weight"):
        return False
    if weight.dtype == torch.bfloat16:
        return bool(torch.ops.mkldnn._is_mkldnn_bf16_supported())
    return weight.dtype == torch.float32


class Linear(nn.Module):
    """`x @ weight.T + bias`, with `weight` [out, in].

    On a CPU the weight is prepacked, for our kernel or else for oneDNN. torch's default product
    repacks it at every call, which at decoding's few rows costs as much as the arithmetic. On a
    GPU the outputs are padded: tensor cores need rows of whole 16 bytes, which the vocabularies of
    Marian, BART and NLLB do not make.
    """

    # transformers' T5 reads this to cast its input; `forward` does that itself.
    weight = None

    def __init__(self, weight: Tensor, bias: Tensor | None = None):
        super().__init__()
        weight = weight.detach()
        self._dtype, self._outputs = weight.dtype, len(weight)
        self.bias = None if bias is None else bias.detach().to(weight.dtype).clone()
        self._in_panels = panel_product.takes(weight)
        if self._in_panels:
            self._weight = to_panels(weight, partial(zeros_like_shape, weight, dense=True))
            self._start = weight.new_zeros(len(weight)) if self.bias is None else self.bias
        elif _can_pack(weight):
            self._weight = torch.ops.mkldnn._reorder_linear_weight(weight.contiguous(), 64)
        elif not weight.is_cpu and weight.itemsize == 2 and len(weight) % _ALIGNED_OUTPUTS:
            extra = -len(weight) % _ALIGNED_OUTPUTS
            self._weight = functional.pad(weight, (0, 0, 0, extra))
            self.bias = None if self.bias is None else functional.pad(self.bias, (0, extra))
        else:
            self._weight = weight.contiguous()

    @staticmethod
    def fuse(*parts: nn.Linear) -> "Linear":
        """One projection whose output is those of `parts`, side by side."""
        if len(parts) == 1:
            return Linear(parts[0].weight, parts[0].bias)
        weight = torch.cat([part.weight.detach() for part in parts])
        if all(part.bias is None for part in parts):
            return Linear(weight)
        zeros = weight.new_zeros
        biases: list[Tensor] = [
            zeros(part.out_features) if part.bias is None else part.bias for part in parts
        ]
        return Linear(weight, torch.cat(biases))

    def dense(self) -> Tensor:
        if self._in_panels:
            return from_panels(self._weight, self._outputs)
        return self._weight.to_dense()

    def forward(self, x: Tensor) -> Tensor:
        x = x.to(self._dtype)
        if not (self._in_panels or self._weight.is_mkldnn):
            return functional.linear(x, self._weight, self.bias)[..., : self._outputs]
        flat = x.reshape(-1, x.shape[-1])
        rows = len(flat)
        if self._in_panels:
            out = empty_like_shape(x, rows, self._outputs)
            panel_product(flat.contiguous(), self._weight, self._start, out)
            return out.view(*x.shape[:-1], -1)
        # oneDNN compiles and keeps a megabyte of kernel for each shape, so the shapes must be few.
        if padding := row_bucket(rows) - rows:
            flat = functional.pad(flat, (0, 0, 0, padding))
        out = torch.ops.mkldnn._linear_pointwise(flat, self._weight, self.bias, "none", [], "")
        return out[:rows].view(*x.shape[:-1], -1)


def replace_modules(
    module: nn.Module, kind: type[Part], change: Callable[[Part], nn.Module]
) -> None:
    """Replace each `kind` under `module`, whose own code then runs unchanged."""
    for name, child in module.named_children():
        if isinstance(child, kind):
            setattr(module, name, change(child))
        else:
            replace_modules(child, kind, change)
