"""A float32 matrix product over weights that are stored in the order in which it reads them."""

from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor

from beamkit.kernels.gate import Kernel


def to_panels(weight: Tensor, zeros: Callable[..., Tensor]) -> Tensor:
    """[out, in] to [panels, in, outputs of a panel], in a tensor from `zeros(*shape)`."""
    from beamkit.kernels.cpu.processor import WIDTH

    whole, rest = divmod(len(weight), WIDTH)
    panels = zeros(whole + bool(rest), weight.shape[1], WIDTH)
    panels[:whole] = weight[: whole * WIDTH].unflatten(0, (whole, WIDTH)).mT
    panels[whole:, :, :rest] = weight[whole * WIDTH :].T
    return panels


def from_panels(panels: Tensor, outputs: int) -> Tensor:
    return panels.mT.flatten(0, 1)[:outputs].contiguous()


def _panel_product(x: Tensor, panels: Tensor, bias: Tensor, out: Tensor) -> None:
    """Write `x` [N, in] times the weights, plus `bias` [out], to `out` [N, out]."""
    torch.addmm(bias, x, from_panels(panels, len(bias)).T, out=out)


def _examples(device: torch.device) -> Iterator[tuple[Any, ...]]:
    generator = torch.Generator().manual_seed(0)
    for rows, inputs, outputs in ((1, 5, 3), (7, 600, 130), (205, 32, 64)):
        shapes = (rows, inputs), (outputs, inputs), (outputs,), (rows, outputs)
        x, weight, bias, out = (torch.randn(shape, generator=generator) for shape in shapes)
        yield x, to_panels(weight * inputs**-0.5, weight.new_zeros), bias, out


panel_product = Kernel(_panel_product, _examples, ("cpu",))
