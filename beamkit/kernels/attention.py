"""A request's beams as one query over its shared KV, each seeing only its ancestors' cells."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from beamkit.kernels.gate import Kernel, float_types


def biased_scores(q: Tensor, keys: Tensor, bias: Tensor) -> Tensor:
    # With so few query rows, a CPU's BLAS is a third faster this way round.
    scores = (keys @ q.mT).mT.contiguous() if q.device.type == "cpu" else q @ keys.mT
    scores.unflatten(2, (bias.shape[2], -1)).add_(bias[:, :, :, None])
    return scores


def _beam_attention(q: Tensor, keys: Tensor, values: Tensor, bias: Tensor, used: Tensor) -> Tensor:
    """q [S, H, Q, D], already scaled, over keys and values [S, H, L, D].

    `bias` [S, 1 or H, K, L] is -inf for a cell that a beam does not see; a beam has Q / K query
    rows. No beam sees past the first `used` [S] cells. A row that sees nothing is undefined.
    """
    return biased_scores(q, keys, bias).softmax(-1) @ values


def _examples(device: torch.device) -> Iterator[tuple[Any, ...]]:
    generator = torch.Generator().manual_seed(0)
    # Query rows, beams, head size and the bias's heads.
    for shape in ((18, 6, 64, 1), (4, 4, 12, 2), (3, 1, 256, 1)):
        (rows, beams, size, bias_heads), used = shape, torch.tensor([90, 5])
        for dtype in float_types(device):
            q = torch.randn(2, 2, rows, size, generator=generator) * size**-0.5
            store = torch.randn(2, 2, 2, 100, size, generator=generator).to(device, dtype)
            bias = torch.randn(2, bias_heads, beams, 90, generator=generator)
            hidden = (bias < 0) | (torch.arange(90) >= used[:, None, None, None])
            bias[..., 1:].masked_fill_(hidden[..., 1:], -torch.inf)
            keys, values = store[:, :, :, :90]
            yield q.to(device, dtype), keys, values, bias.to(device, dtype), used.to(device)


beam_attention = Kernel(_beam_attention, _examples)
