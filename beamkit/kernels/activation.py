"""A feed-forward layer's activation and its gate, in one pass."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from beamkit.kernels.fp8 import Scaled
from beamkit.kernels.gate import Kernel, float_types

_FUNCTIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "linear": lambda x: x,
    "relu": functional.relu,
    "silu": functional.silu,
    "gelu": functional.gelu,
    "gelu_new": partial(functional.gelu, approximate="tanh"),
}
# transformers' names, each with the function that it is.
ACTIVATIONS = {name: name for name in _FUNCTIONS} | {
    "swish": "silu",
    "gelu_pytorch_tanh": "gelu_new",
}


def _activate(x: Tensor, function: str, gated: bool, fp8: bool) -> Tensor | Scaled:
    """If `gated`, x [N, 2 * I] is the gate and then the value."""
    gate, *value = x.float().chunk(1 + gated, 1)
    out = _FUNCTIONS[function](gate) * (value[0] if gated else 1)
    return Scaled.of(out) if fp8 else out.to(x.dtype)


def _examples(device: torch.device) -> Iterator[tuple[Any, ...]]:
    x = 3 * torch.randn(3, 4200, generator=torch.Generator().manual_seed(0))
    yield x.to(device, float_types(device)[-1]), "silu", True, False
    yield x.to(device), "gelu", False, False
    yield x.to(device), "gelu_new", True, False


def _fp8_examples(device: torch.device) -> Iterator[tuple[Any, ...]]:
    x = next(_examples(device))[0]
    yield x, "silu", True, True
    yield x, "linear", False, True


activate = Kernel(_activate, _examples, fp8_examples=_fp8_examples)
