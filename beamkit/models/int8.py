"""Projections in 8-bit integers, on a CPU. Lossy, so never the default."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from beamkit.errors import UnsupportedError
from beamkit.models.linear import Linear, row_bucket
from beamkit.search.candidates import best_candidates

_ZERO = 128  # oneDNN's fast product takes unsigned inputs, so they are shifted by this
# Without VNNI two products are added in 16 bits, which 8-bit weights could overflow. They have 7
# on every CPU, so that results do not depend on its instruction set.
_LARGEST_WEIGHT = 63


def check_available(device: torch.device) -> None:
    if device.type != "cpu" or not hasattr(torch.ops.onednn, "qlinear_prepack"):
        raise UnsupportedError(
            "int8 and screening need a CPU and a build of torch with oneDNN. On a GPU, use "
            "--dtype bfloat16 or float16."
        )


class Int8Linear(nn.Module):
    """Each output feature has a scale, and each input row its own: no row affects another."""

    weight = None

    def __init__(self, exact: Linear):
        super().__init__()
        weight, self._bias = exact.dense(), exact.bias
        self._scale = weight.abs().amax(1).clamp(min=1e-20) / _LARGEST_WEIGHT
        whole = (weight / self._scale[:, None]).round()
        self._unshift = -_ZERO * whole.sum(1) * self._scale
        self._zeros = torch.zeros(len(weight), dtype=torch.int64)
        self._packed = torch.ops.onednn.qlinear_prepack(whole.to(torch.int8), None)

    def unscaled(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """For `x` [N, in]: the product [N, out], and the factor [N, 1] that it still lacks."""
        rows = len(x)
        step = x.abs().amax(1, keepdim=True).clamp_(min=1e-20).div_(127)
        whole = torch.empty(row_bucket(rows), x.shape[1], dtype=torch.uint8)
        whole[:rows] = (x / step).add_(_ZERO + 0.5)
        out = torch.ops.onednn.qlinear_pointwise(
            whole, 1.0, 0, self._packed, self._scale, self._zeros, self._unshift,
            1.0, 0, torch.float32, "none", [], "",
        )  # fmt: skip
        return out[:rows], step

    def forward(self, x: Tensor) -> Tensor:
        out, step = self.unscaled(x.reshape(-1, x.shape[-1]))
        out = (
            out.mul_(step) if self._bias is None else torch.addcmul(self._bias, out, step, out=out)
        )
        return out.view(*x.shape[:-1], -1)


class ScreenedHead(nn.Module):
    """The output projection in int8, with each row's `count` best tokens done again exactly."""

    def __init__(self, exact: Linear, count: int):
        super().__init__()
        self._rough, self._weight, self._bias = Int8Linear(exact), exact.dense(), exact.bias
        self._count = min(count, len(self._weight))

    def forward(self, x: Tensor) -> Tensor:
        logits = self._rough(x)
        alone = torch.arange(len(x))[:, None]  # each row as a request of one beam
        best = best_candidates(logits, alone, x.new_zeros(len(x), 1), self._count).token
        exact = torch.bmm(functional.embedding(best, self._weight), x[:, :, None])[:, :, 0]
        return logits.scatter_(1, best, exact if self._bias is None else exact + self._bias[best])
