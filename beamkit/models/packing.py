"""The form that a model's weights take for decoding: their types, and the products they are for."""

import dataclasses
from dataclasses import dataclass
from typing import Any, Literal

import torch
from torch import Tensor

from beamkit.kernels.bfloat16 import bfloat16_product
from beamkit.kernels.gathered import gathered_attention
from beamkit.kernels.int8 import int8_product
from beamkit.kernels.matmul import panel_product
from beamkit.models.decoder import Decoder
from beamkit.models.int8 import Int8Linear, MostlyInt8Linear
from beamkit.models.layers import Embedding
from beamkit.models.linear import Bfloat16Linear, Linear, Projection
from beamkit.models.memory import page_out
from beamkit.models.screening import HeadWithRows, ScreenedHead, TokenRows

Narrow = Literal["bfloat16", "int8"]


class _Head(Projection):
    pass


@dataclass(frozen=True)
class Packing:
    """`dtype` is that of all but the projections, if those are `narrow`, as only a CPU's can be."""

    dtype: torch.dtype
    narrow: Narrow | None = None
    screen: int | None = None
    narrow_kv: bool = False
    for_shortlist: bool = False

    @staticmethod
    def of(
        device: torch.device, dtype: torch.dtype, int8: bool = False, screen: int | None = None
    ) -> "Packing":
        if not (int8 or dtype == torch.bfloat16):
            return Packing(dtype, None, screen)
        attends = gathered_attention.runs_on(device)
        if int8:
            return Packing(torch.float32, "int8", screen, attends)
        if attends and bfloat16_product.runs_on(device):
            return Packing(torch.float32, "bfloat16", screen, True)
        return Packing(dtype)

    def __str__(self) -> str:
        name = self.narrow or str(self.dtype).removeprefix("torch.")
        name += f", screen {self.screen}" if self.screen else ""
        return name + ", for shortlists" * self.for_shortlist

    def is_for_kernels(self, device: torch.device) -> bool:
        """Whether every product is one of our CPU kernels, whose weights are plain tensors."""
        products: dict[Any, Any] = {"int8": int8_product, "bfloat16": bfloat16_product}
        screens = bool(self.screen or self.for_shortlist)
        needed = [products.get(self.narrow, panel_product), *[int8_product] * screens]
        return self.dtype == torch.float32 and all(one.runs_on(device) for one in needed)

    def packed(self, projection: Projection) -> Any:
        """`projection` lets go of its weights."""
        made: Any
        if self.screen and isinstance(projection, _Head):
            made = ScreenedHead(Int8Linear(projection), TokenRows.of(projection), self.screen)
        elif self.narrow == "int8" and projection.massive_inputs:
            made = MostlyInt8Linear.of(projection)
        elif self.narrow:
            made = (Int8Linear if self.narrow == "int8" else Bfloat16Linear)(projection)
        else:
            made = Linear(self._widened(projection.dense()), projection.bias)
        if self.for_shortlist and isinstance(projection, _Head):
            made = HeadWithRows(made, TokenRows.of(projection, bool(self.narrow)))
        while projection.weights:
            page_out(projection.weights.pop())
        return made

    def _widened(self, tensor: Tensor) -> Tensor:
        """A checkpoint in half precision may be read as it is, and widened a tensor at a time."""
        return tensor.float() if self.dtype == torch.float32 else tensor

    def ready(self, part: Any) -> Any:
        """A part of a model in its final form. Its own parts are still to be made ready."""
        if isinstance(part, Projection):
            return self.packed(part)
        if isinstance(part, Embedding):
            return dataclasses.replace(part, dtype=self.dtype)
        if isinstance(part, Decoder):
            assert isinstance(part.head, Projection)
            head = _Head(part.head.weights, part.head.bias)
            kv_dtype = torch.bfloat16 if self.narrow_kv else None
            return dataclasses.replace(part, head=head, kv_dtype=kv_dtype)
        is_vector = isinstance(part, Tensor) and part.dim() == 1 and part.is_floating_point()
        return self._widened(part) if is_vector else part

    def in_memory(self, part: Any) -> Any:
        """With all its parts ready."""
        if isinstance(part := self.ready(part), list):
            return list(map(self.in_memory, part))
        if isinstance(part, dict):
            return {name: self.in_memory(one) for name, one in part.items()}
        if dataclasses.is_dataclass(part) and not isinstance(part, type):
            return dataclasses.replace(part, **self.in_memory(vars(part)))
        return part
