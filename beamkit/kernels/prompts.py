"""Attention within whole prompts or sources that lie end to end, without padding."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

from beamkit.kernels.gate import Kernel, capability, float_types


class Texts(NamedTuple):
    lengths: Sequence[int]
    edges: Tensor  # each text's first row, and then the number of rows

    @staticmethod
    def of(lengths: Sequence[int], device: torch.device) -> "Texts":
        edges = torch.tensor([0, *itertools.accumulate(lengths)], dtype=torch.int32, device="cpu")
        if device.type == "cuda":  # so that the host need not wait
            return Texts(lengths, edges.pin_memory().to(device, non_blocking=True))
        return Texts(lengths, edges.to(device))


def _prompt_attention(
    q: Tensor, k: Tensor, v: Tensor, texts: Texts, scale: float, is_causal: bool
) -> Tensor:
    """q is [N, H, D], and k and v [N, KV heads, D]."""
    mixed = []
    for parts in zip(*(one.split(list(texts.lengths)) for one in (q, k, v)), strict=True):
        query, key, value = (one[None].transpose(1, 2) for one in parts)
        out = scaled_dot_product_attention(
            query, key, value, is_causal=is_causal, scale=scale, enable_gqa=True
        )
        mixed.append(out[0].transpose(0, 1))
    return torch.cat(mixed)


def _examples(device: torch.device) -> Iterator[tuple[Any, ...]]:
    generator, texts = torch.Generator().manual_seed(0), Texts.of([1, 139, 10], device)
    for heads, is_causal in ((2, False), (6, True)):
        qkv = torch.randn(150, heads + 4, 64, generator=generator).to(
            device, float_types(device)[-1]
        )
        yield *qkv.split([heads, 2, 2], 1), texts, 0.2, is_causal


def _has_flash_attention(device: torch.device) -> bool:
    is_built = device.type == "cuda" and torch.backends.cuda.is_flash_attention_available()
    return (is_built or device.type == "meta") and capability(device) >= (8, 0)


prompt_attention = Kernel(_prompt_attention, _examples, multiplies=True, suits=_has_flash_attention)


def is_flash(device: torch.device, dtype: torch.dtype, head_size: int) -> bool:
    """Whether torch's flash attention takes such heads here."""
    takes = dtype.itemsize == 2 and head_size <= 256 and not head_size % 8
    return takes and prompt_attention.runs_on(device)
