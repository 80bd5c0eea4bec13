"""Which cells each beam sees, kept on the device, so that no step waits to hear of its parents.

A request owns a run of cells: its prompt's, and then those of its beams. A child sees what its
parent saw, and takes the lowest cell that no live beam sees. So the run stays about one hypothesis
long, and no key or value ever moves.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import torch
from torch import Tensor

from beamkit.kernels.gate import Kernel
from beamkit.kernels.storing import PAGE


class BeamCells(NamedTuple):
    """By slot. Cells are counted from the end of the prompt."""

    visible: Tensor  # [S, K, cells], in bytes
    end: Tensor  # [S]: no cell from here on has been written
    pages: Tensor  # [S, W]: of the prompt and those cells
    cell_position: Tensor  # by place


class StepRows(NamedTuple):
    """A row for each beam of R requests. A dead one writes to place 0, which nobody reads."""

    token: Tensor
    position: Tensor
    place: Tensor
    groups: Tensor  # [R, 5], as in `Reading`

    @staticmethod
    def empty(requests: Tensor, width: int) -> "StepRows":
        token = requests.new_empty(len(requests) * width, dtype=torch.int64)
        groups = requests.new_empty(len(requests), 5, dtype=torch.int32)
        return StepRows(token, torch.empty_like(token), torch.empty_like(token), groups)


def _follow_parents(requests: Tensor, records: Tensor, cells: BeamCells) -> StepRows:
    """`requests` [R, 4] has the slot, the step, the prompt's cells and the position.

    `records` [S, 4 or more, K] has each beam's parent, token, log-probability and total.
    """
    width = cells.visible.shape[1]
    rows = StepRows.empty(requests, width)
    for request, (slot, step, prompt, position) in enumerate(requests.tolist()):
        alive, own = records[slot, 3] > -torch.inf, slice(request * width, (request + 1) * width)
        parent, token = records[slot, :2].where(alive, 0).long()
        end, visible = int(cells.end[slot]) if step else 0, cells.visible[slot]
        seen = torch.zeros_like(visible)
        seen[:, :end] = visible[parent, :end] * alive[:, None]
        cell = (seen.amax(0) == 0).nonzero()[: int(alive.sum()), 0]
        seen[alive.nonzero()[:, 0], cell] = 1
        cells.end[slot] = end = max([end, *(cell + 1).tolist()])
        visible[:, :end] = seen[:, :end]
        place = cells.pages[slot, (prompt + cell) // PAGE] * PAGE + (prompt + cell) % PAGE
        cells.cell_position[place] = position
        rows.token[own], rows.position[own] = token, position
        rows.place[own] = torch.zeros_like(token).masked_scatter(alive, place)
        rows.groups[request] = torch.tensor([request * width, width, slot, prompt + end, prompt])
    return rows


def _examples(device: torch.device) -> Iterator[tuple[Any, ...]]:
    """A first step, a late one, one with a dead beam, and one with none alive."""
    generator = torch.Generator().manual_seed(0)
    records = torch.randint(3, (5, 10, 3), generator=generator).float()
    records[4, 3, 1:] = records[0, 3, 1] = records[2, 3] = -torch.inf
    visible = (torch.rand(5, 3, 700, generator=generator) < 0.5).to(torch.uint8)
    visible[1, :, :550] = 1
    pages = torch.randperm(125, generator=generator).view(5, 25).int() + 1
    ends, positions = torch.tensor([9, 600, 5, 0, 77]).int(), torch.zeros(126 * PAGE).int()
    requests = torch.tensor([[4, 0, 40, 40], [1, 500, 0, 500], [0, 4, 30, 34], [2, 3, 7, 10]])
    cells = BeamCells(*(part.to(device) for part in (visible, ends, pages, positions)))
    yield requests.to(device), records.to(device), cells


follow_parents = Kernel(_follow_parents, _examples)
