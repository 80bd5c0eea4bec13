"""Calling transformers' own encoder so that it neither waits for the device nor compiles."""

import contextlib
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel

from beamkit.kernels.gate import is_accelerator
from beamkit.search.tables import upload

# All but cuDNN's, which torch prefers on some GPUs, and which compiles for each new length.
_BACKENDS = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]


def encode(
    encoder: nn.Module, sources: Sequence[Sequence[int]], device: torch.device, dtype: torch.dtype
) -> Tensor:
    """[tokens, M]: the encodings of `sources`, end to end."""
    lengths = np.array(list(map(len, sources)))
    real = np.arange(lengths.max()) < lengths[:, None]
    tokens, mask = np.zeros(real.shape, np.int64), None
    tokens[real] = np.concatenate(sources)
    if is_accelerator(device) or not real.all():
        # In its final form. transformers would read a plainer mask back, to see if it is needed.
        hidden = upload(~real[:, None, None], device)
        mask = torch.zeros_like(hidden, dtype=dtype).masked_fill_(hidden, torch.finfo(dtype).min)
    with sdpa_kernel(_BACKENDS) if is_accelerator(device) else contextlib.nullcontext():
        encodings: Tensor = encoder(input_ids=upload(tokens, device), attention_mask=mask)[0]
    return encodings.flatten(0, 1)[upload(np.flatnonzero(real), device)]
