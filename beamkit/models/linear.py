"""Projections, fused and laid out once for the fastest matrix product that the device has."""

from collections.abc import Callable
from typing import TypeVar

import torch
from torch import Tensor, nn
from torch.nn import functional

Part = TypeVar("Part", bound=nn.Module)


def _can_pack(weight: Tensor) -> bool:
    if weight.device.type != "cpu" or not torch.backends.mkldnn.is_available():
        return False
    if not hasattr(torch.ops.mkldnn, "_reorder_linear_weight"):
        return False
    if weight.dtype == torch.bfloat16:
        return bool(torch.ops.mkldnn._is_mkldnn_bf16_supported())
    return weight.dtype == torch.float32


def row_bucket(rows: int) -> int:
    """`rows`, rounded up to a multiple of 4 or 8, or by at most an eighth."""
    unit = 4 if rows <= 16 else 1 << max(3, rows.bit_length() - 4)
    return -(-rows // unit) * unit


class Linear(nn.Module):
    """`x @ weight.T + bias`, with `weight` [out, in].

    On a CPU the weight is prepacked for oneDNN. torch's default product repacks it at every call,
    which at decoding's few rows costs as much as the arithmetic.
    """

    # transformers' T5 reads this to cast its input; `forward` does that itself.
    weight = None

    def __init__(self, weight: Tensor, bias: Tensor | None = None):
        super().__init__()
        weight = weight.detach().contiguous()
        self._dtype = weight.dtype
        self._packed = _can_pack(weight)
        self.bias = None if bias is None else bias.detach().to(weight.dtype).clone()
        self._weight = (
            torch.ops.mkldnn._reorder_linear_weight(weight, 64) if self._packed else weight
        )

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
        return self._weight.to_dense() if self._packed else self._weight

    def forward(self, x: Tensor) -> Tensor:
        x = x.to(self._dtype)
        if not self._packed:
            return functional.linear(x, self._weight, self.bias)
        flat = x.reshape(-1, x.shape[-1])
        rows = len(flat)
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
