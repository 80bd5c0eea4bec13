"""The back end for a GPU on which Triton's kernels have proved themselves."""

import functools
from collections.abc import Iterable

import torch

from beamkit.backends.base import Backend, Batch, Wishes
from beamkit.backends.budget import Budget
from beamkit.backends.cuda.batch import CudaBatch
from beamkit.backends.cuda.given import GivenTexts
from beamkit.backends.cuda.layout import Layout, layout_for, tightest
from beamkit.backends.cuda.packing import CudaPacking
from beamkit.backends.cuda.workspace import Workspace
from beamkit.backends.device import free_memory
from beamkit.backends.scorer import PromptReader
from beamkit.backends.tickets import Demand, Ticket
from beamkit.errors import UnsupportedError, first_line
from beamkit.kernels.activation import activate
from beamkit.kernels.ancestry import follow_parents
from beamkit.kernels.fp8 import has_fp8
from beamkit.kernels.paged import paged_attention
from beamkit.kernels.registry import kernels_for
from beamkit.kernels.residual import add_and_normalise
from beamkit.kernels.storing import rotate_and_store
from beamkit.search.timing import Timer, untimed

_NEEDED = follow_parents, add_and_normalise, rotate_and_store, paged_attention, activate
_SHARE_WHEN_ALLOCATED = 0.9  # a second model may have been loaded since the budget was set


@functools.lru_cache(4096)
def _least(budget: Budget, demand: Demand, shared: int, count: int) -> int:
    return tightest(demand, shared, count).bytes(budget)


@functools.cache
def _check_fp8(device: torch.device) -> None:
    for kernel in kernels_for(device):
        try:
            kernel.check(device, fp8=True)
        except Exception as error:  # a compiler or a library can raise anything
            raise UnsupportedError(
                f"In fp8, the {kernel.name} kernel failed on {device} ({first_line(error)}). Use "
                "--dtype bfloat16."
            ) from error


class CudaBackend(Backend):
    overlaps = True
    memory_share = 0.85  # the pool is allocated once, and leaves no gaps
    spare: Workspace | None = None

    @staticmethod
    def runs_on(device: torch.device) -> bool:
        return all(kernel.runs_on(device) for kernel in _NEEDED)

    @classmethod
    def packing(
        cls, device: torch.device, dtype: torch.dtype, wishes: Wishes, has_sources: bool = True
    ) -> CudaPacking:
        if fp8 := wishes.dtype == "fp8" and has_fp8(device):
            _check_fp8(device)
        else:
            super().packing(device, dtype, wishes)  # raises for what cannot be had here
        return CudaPacking(dtype, fp8)

    def least(self, ticket: Ticket, count: int = 1) -> int:
        return _least(self.budget, ticket.demand, len(ticket.shared), count)

    def layout_for(self, tickets: Iterable[Ticket], count: int) -> Layout:
        size, free = self.budget.bytes, free_memory(self.device)
        size = size if free is None else min(size, int(_SHARE_WHEN_ALLOCATED * free))
        return layout_for(self.info, self.budget, size, tickets, count)

    def workspace(self, layout: Layout, timer: Timer) -> Workspace:
        return Workspace(self.decoder.timed(timer), self.device, self.dtype, self.budget, layout)

    def new_batch(
        self, timer: Timer = untimed, upcoming: Iterable[Ticket] = (), budget: Budget | None = None
    ) -> Batch:
        space, self.spare = self.spare, None
        return CudaBatch(self, timer, space if timer is untimed else None)

    def prompt_reader(self) -> PromptReader:
        return GivenTexts(self.decoder, self.device, self.dtype, self.budget.pass_tokens)

    def release(self) -> None:
        self.spare = None
