"""Two batches side by side on a CPU, each on half of the threads.

Threads that share one step wait for each other after every operation, and for Python between them.
"""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from queue import SimpleQueue

import torch

from beamkit.engines.embedded.admission import Ticket
from beamkit.engines.embedded.budget import Budget, Load
from beamkit.models.memory import return_free_memory
from beamkit.types import Result

LANES = 2
Lane = Callable[[Sequence[Ticket], threading.Event], Iterator[Result]]


def are_worthwhile(tickets: Sequence[Ticket], budget: Budget) -> bool:
    """Only if each lane has batches to fill, and no state is shared that a step changes."""
    if torch.get_num_threads() % LANES:
        return False
    if sum(ticket.spec.beam_width for ticket in tickets) < 2 * LANES * budget.rows:
        return False
    return not any(
        ticket.shared
        or ticket.spec.constraints
        or LANES * budget.least(ticket.joining(Load())) > budget.bytes
        for ticket in tickets
    )


class Lanes:
    def __init__(self) -> None:
        # Kept from window to window, since oneDNN compiles its kernels anew for each thread.
        self._threads = ThreadPoolExecutor(LANES, "beamkit-lane")

    def run(self, lane: Lane, tickets: Sequence[Ticket]) -> Iterator[Result]:
        """Tickets are dealt out in turn, so that no batch depends on which lane is faster."""
        results: SimpleQueue[Result | None] = SimpleQueue()
        threads, stop = torch.get_num_threads(), threading.Event()

        def work(share: Sequence[Ticket]) -> None:
            try:
                torch.set_num_threads(threads // LANES)
                for result in lane(share, stop):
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
