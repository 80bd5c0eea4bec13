"""Writing a step's keys and values to their cells."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from beamkit.kernels.gate import Kernel


def _write_cells(kv: Tensor, slot: Tensor, cell: Tensor, k: Tensor, v: Tensor) -> None:
    """k and v [N, KV heads, D] go to `slot` and `cell` [N] of kv [2, S, KV heads, L, D]."""
    kv[0, slot, :, cell], kv[1, slot, :, cell] = k.to(kv.dtype), v.to(kv.dtype)


def _examples(device: torch.device) -> Iterator[tuple[Any, ...]]:
    generator = torch.Generator().manual_seed(0)
    for size, stored in ((12, torch.float32), (80, torch.float32), (76, torch.bfloat16)):
        rows, both = torch.arange(40), torch.randn(40, 6, size, generator=generator)
        kv = torch.zeros(2, 3, 3, 20, size, dtype=stored)
        yield kv, rows % 3, rows // 2, both[:, :3], both[:, 3:]


write_cells = Kernel(_write_cells, _examples, ("cpu",))
