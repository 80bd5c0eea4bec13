"""Running an encoder over sources of any lengths, without waiting for the device or compiling."""

import contextlib
import itertools
from collections.abc import Hashable, Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import scaled_dot_product_attention

from beamkit.kernels.gate import is_accelerator
from beamkit.models.decoder import Stack, Visibility
from beamkit.search.tables import upload

# All but cuDNN's, which torch prefers on some GPUs, and which compiles for each new length.
_BACKENDS = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]


class _BothWays:
    """Attention within each source. `lengths` are those of the sources, padding included."""

    def __init__(self, lengths: Sequence[int], padding: Tensor | None):
        self._runs = [(len(list(run)), length) for length, run in itertools.groupby(lengths)]
        self._padding = padding  # [sources, 1, 1, length], added to the scores
        self._masks: tuple[Hashable, Tensor | None] = None, None

    def _mask(self, part: Visibility) -> Tensor | None:
        """For the longest source. An encoder's bias has a row for distances of either sign."""
        if (table := part.distance_bias) is None:
            return self._padding
        if self._masks[0] != part.mask_key:
            places = torch.arange(max(length for _, length in self._runs), device=table.device)
            farthest = len(table) // 2
            bias = table.T[
                None, :, (places - places[:, None]).clamp(-farthest, farthest) + farthest
            ]
            self._masks = part.mask_key, bias if self._padding is None else bias + self._padding
        return self._masks[1]

    def attend(self, layer: int, part: Visibility, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        mask, mixed = self._mask(part), []
        pieces = (one.split([count * length for count, length in self._runs]) for one in (q, k, v))
        for (count, length), *flat in zip(self._runs, *pieces, strict=True):
            queries, keys, values = (one.unflatten(0, (count, -1)).transpose(1, 2) for one in flat)
            own = None if mask is None else mask[..., :length, :length].to(q.dtype)
            out = scaled_dot_product_attention(queries, keys, values, own, scale=1.0)
            mixed.append(out.transpose(1, 2).flatten(0, 1))
        return mixed[0] if len(mixed) == 1 else torch.cat(mixed)

    def attend_source(self, layer: int, q: Tensor) -> Tensor:
        raise AssertionError("An encoder has no cross-attention.")


def encode(
    encoder: Stack, sources: Sequence[Sequence[int]], device: torch.device, dtype: torch.dtype
) -> Tensor:
    """[tokens, M]: the encodings of `sources`, end to end.

    An accelerator pads them, to attend in one launch. On a CPU that would change their last bits.
    """
    lengths = np.array(list(map(len, sources)))
    real = np.arange(lengths.max()) < lengths[:, None]
    tokens = np.zeros(real.shape, np.int64)
    tokens[real] = np.concatenate(sources)
    both = np.stack([tokens, (tokens != encoder.embed.padding).cumsum(1) - 1])
    if padded := is_accelerator(device):
        hidden = upload(~real[:, None, None], device)
        mask = torch.zeros_like(hidden, dtype=dtype).masked_fill_(hidden, -torch.inf)
        attention, flat = _BothWays([real.shape[1]] * len(real), mask), both.reshape(2, -1)
    else:
        attention, flat = _BothWays(lengths.tolist(), None), both[:, real]
    token, position = upload(np.ascontiguousarray(flat), device)
    with sdpa_kernel(_BACKENDS) if padded else contextlib.nullcontext():
        encodings = encoder.hidden(token, position, attention)
    return encodings[upload(np.flatnonzero(real), device)] if padded else encodings


def encode_all(
    encoders: Sequence[Stack],
    sources: Sequence[Sequence[int]],
    device: torch.device,
    dtype: torch.dtype,
) -> Tensor:
    """The encodings of an ensemble's members, side by side."""
    parts = [encode(encoder, sources, device, dtype) for encoder in encoders]
    return parts[0] if len(parts) == 1 else torch.cat(parts, 1)
