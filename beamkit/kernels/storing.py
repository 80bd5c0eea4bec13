"""Normalising and rotating queries and keys, and writing keys and values to their pages."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import torch
from torch import Tensor

from beamkit.kernels.fp8 import FP8, Scaled
from beamkit.kernels.gate import Kernel, float_types
from beamkit.kernels.residual import Norm

PAGE = 32  # cells


class PagedLayer(NamedTuple):
    """One layer's keys and values. A cell's place is its page * PAGE + its number in that page."""

    kv: Tensor  # [2, pages, KV heads, PAGE, D]
    scales: Tensor | None  # [2, pages, KV heads, PAGE], if `kv` is in FP8

    @staticmethod
    def empty(
        pages: int, heads: int, size: int, dtype: torch.dtype, device: torch.device
    ) -> "PagedLayer":
        kv = torch.empty(2, pages, heads, PAGE, size, dtype=dtype, device=device)
        return PagedLayer(
            kv, kv.new_empty(kv.shape[:4], dtype=torch.float32) if dtype == FP8 else None
        )


class Rotation(NamedTuple):
    """Turns pairs of the first T features: (2i, 2i + 1) if `of_neighbours`, else (i, i + T / 2)."""

    cos: Tensor  # [N, 1, T]
    sin: Tensor  # [N, 1, T], negated for the first of each pair
    of_neighbours: bool

    def __call__(self, x: Tensor) -> Tensor:
        turned = self.cos.shape[2]
        if turned < x.shape[2]:
            return torch.cat([self(x[..., :turned]), x[..., turned:]], 2)
        if self.of_neighbours:
            return x * self.cos + x.unflatten(2, (-1, 2)).flip(3).flatten(2) * self.sin
        return torch.addcmul(x * self.cos, x.roll(turned // 2, 2), self.sin)


def _rotate_and_store(
    qkv: Tensor,
    norms: tuple[Norm, Norm] | None,
    rotation: Rotation | None,
    layer: PagedLayer,
    place: Tensor,
) -> None:
    """qkv [N, H + 2 * KV heads, D] is changed in place, and its last heads go to `place` [N].

    H may be 0. The `norms` of the queries and the keys are root-mean-square ones.
    """
    stored = layer.kv.shape[2]
    qk, heads = qkv[:, :-stored].float(), qkv.shape[1] - 2 * stored
    if norms:
        qk = torch.cat([norms[0](qk[:, :heads]), norms[1](qk[:, heads:])], 1)
    qkv[:, :-stored] = rotation(qk) if rotation else qk
    kv, page, cell = qkv[:, heads:].unflatten(1, (2, stored)), place // PAGE, place % PAGE
    if layer.scales is None:
        layer.kv[:, page, :, cell] = kv
    else:
        values, scale = Scaled.of(kv)
        layer.kv.view(torch.uint8)[:, page, :, cell] = values.view(torch.uint8)
        layer.scales[:, page, :, cell] = scale[..., 0]


def _examples(device: torch.device, fp8: bool = False) -> Iterator[tuple[Any, ...]]:
    generator, half = torch.Generator().manual_seed(0), float_types(device)[-1]
    for dtype, heads, size, turned, normed in (
        (half, 6, 128, 128, True),
        (half if fp8 else torch.float32, 2, 24, 8, False),
    ):
        qkv = torch.randn(5, heads + 4, size, generator=generator).to(device, dtype)
        cos, sin = torch.rand(2, 5, 1, turned, generator=generator).to(device, dtype)
        weights = torch.randn(2, size, generator=generator).to(device, dtype)
        norms = tuple(Norm(weight, None, 0.01, False) for weight in weights) if normed else None
        layer = PagedLayer.empty(3, 2, size, FP8 if fp8 else dtype, device)
        for part in filter(torch.is_tensor, layer):
            part.zero_()
        place = torch.tensor([70, 31, 32, 5, 95]).to(device)
        yield qkv, norms, Rotation(cos, sin, turned < size), layer, place


rotate_and_store = Kernel(
    _rotate_and_store, _examples, fp8_examples=lambda device: _examples(device, True)
)
