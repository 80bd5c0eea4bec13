"""Two batches side by side on a CPU, each on half of the threads.

Threads that share one step wait for each other after every operation, and for Python between them.
"""

import dataclasses
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from queue import SimpleQueue

import torch

from beamkit.backends.base import Lane
from beamkit.backends.budget import Budget
from beamkit.backends.host_memory import return_free_memory
from beamkit.backends.reference.load import Load
from beamkit.backends.tickets import Ticket
from beamkit.types import Result

LANES = 2


class TwoLanes:
    def __init__(self, whole: Budget):
        self._budget = dataclasses.replace(whole, bytes=whole.bytes // LANES)
        # Kept from window to window, since oneDNN compiles its kernels anew for each thread.
        self._threads = ThreadPoolExecutor(LANES, "beamkit-lane")

    def suit(self, tickets: Sequence[Ticket]) -> bool:
        """Only if each lane has batches to fill, and no state is shared that a step changes."""
        budget = self._budget
        if torch.get_num_threads() % LANES:
            return False
        if sum(ticket.spec.beam_width for ticket in tickets) < 2 * LANES * budget.rows:
            return False
        return not any(
            ticket.shared
            or ticket.spec.constraints
            or Load().plus(ticket).least(budget) > budget.bytes
            for ticket in tickets
        )

    def run(self, lane: Lane, tickets: Sequence[Ticket]) -> Iterator[Result]:
        """Tickets are dealt out in turn, so that no batch depends on which lane is faster."""
        results: SimpleQueue[Result | None] = SimpleQueue()
        threads, stop = torch.get_num_threads(), threading.Event()

        def work(share: Sequence[Ticket]) -> None:
            try:
                torch.set_num_threads(threads // LANES)
                for result in lane(share, self._budget, stop):
                    results.put(result)
            except BaseException:
                stop.set()
                raise
            finally:
                results.put(None)

        return_free_memory()
        running = [self._threads.submit(work, tickets[first::LANES]) for first in range(LANES)]
        try:
            for _ in running:
                yield from iter(results.get, None)
            for future in running:
                future.result()
        finally:
            stop.set()
            wait(running)
            torch.set_num_threads(threads)  # the default for new threads, which a lane changed
