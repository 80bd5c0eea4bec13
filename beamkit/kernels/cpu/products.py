"""How a matrix product is shared among threads, and the room for its narrowed rows."""

import torch
from torch import Tensor

from beamkit.kernels.cpu.processor import AMX, LINE

ROWS = 32  # of an item, in the loops that take each row alone
_MOST_ROWS = 192  # of a product's item, so that they stay in the second-level cache


def row_items(rows: int) -> int:
    return -(-rows // ROWS)


def plan(rows: int, panels: int, tile: int = 6) -> tuple[int, int, int]:
    """The number of items; the rows of each; and the parts into which the panels are cut."""
    threads = torch.get_num_threads()
    blocks = max(-(-rows // _MOST_ROWS), -(-threads // panels))
    height = max(1, -(-rows // (tile * blocks))) * tile
    parts = 1 if threads == 1 else min(panels, threads * (1 if panels < 16 * threads else 4))
    return -(-rows // height) * parts, height, parts


def narrow_plan(rows: int, panels: int) -> tuple[int, int, int]:
    return plan(rows, panels, 32) if AMX else plan(rows, panels)


def narrow_rows(rows: int, depth: int) -> Tensor:
    """Room for `depth` four-byte words in each row.

    AMX reads 16 rows at once. An odd number of lines in each spreads them over the cache's sets.
    """
    if AMX:
        rows, depth = rows + -rows % 16, depth | LINE
    return torch.empty(rows, depth, dtype=torch.float32)
