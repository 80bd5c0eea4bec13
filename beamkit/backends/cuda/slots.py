"""What the host knows of each running request, as arrays, and the pages that it gives them."""

import itertools
from collections import Counter
from collections.abc import Sequence

import numpy as np

from beamkit.backends.cuda.layout import Layout
from beamkit.backends.cuda.page_table import Indices, PageTable
from beamkit.backends.cuda.pages import Pages, Prefix, pages_for
from beamkit.backends.tickets import Ticket

# Cells that each beam is expected to take. Pages for them are kept back when a request enters.
EXPECTED_PER_BEAM = 32


class Slots:
    """A request has the same slot here and in the search. The filler's is always empty."""

    def __init__(self, layout: Layout, pages: Pages):
        count, self._pages, self._width = layout.slots + 1, pages, layout.most.beams
        self.own = PageTable(pages, count, pages_for(layout.most.cells))  # the prompt's and beams'
        self.context = PageTable(pages, count, max(1, pages_for(layout.context)))
        self.expected = EXPECTED_PER_BEAM * self._width
        # As `follow_parents` takes them: the slot, the step, the prompt's cells and the position.
        self.requests = np.zeros((count, 4), np.int64)
        self.requests[:, 0] = np.arange(count)
        self.step, self._prompt = self.requests[:, 1], self.requests[:, 2]
        self.serial = np.zeros(count, np.int64)  # in order of entering, from 1; 0 if free
        self.steps_left = np.zeros(count, np.int64)
        self.context_cells = np.zeros(count, np.int64)
        self.prefix_page = np.zeros(count, np.int64)  # the first, which tells prefixes apart
        # Of the cells that its beams take: the most there can be, and a bound on those so far.
        self._worst, self._bound = np.zeros((2, count), np.int64)
        self.prefixes: dict[int, Prefix] = {}
        self._serials = itertools.count(1)

    @property
    def spare_pages(self) -> int:
        """Those that the running requests are not expected to need."""
        wanted = pages_for(self._prompt + np.minimum(self._worst, self.expected))
        return self._pages.available - int(np.maximum(wanted - self.own.held, 0).sum())

    def cells(self, slots: Indices) -> Indices:
        """A bound on each one's own cells."""
        return self._prompt.take(slots) + self._bound.take(slots)

    def enter(self, slots: Indices, tickets: Sequence[Ticket]) -> list[Prefix]:
        """Returns the prefixes that are not stored yet."""
        facts = [
            (
                len(one.prompt),
                len(one.source),
                len(one.shared),
                one.demand.cells,
                one.spec.max_tokens,
            )
            for one in tickets
        ]
        prompt, source, shared, cells, self.steps_left[slots] = np.array(facts).T
        self.requests[slots, 1:] = np.array([0 * prompt, prompt, shared + prompt]).T
        self.serial[slots] = list(itertools.islice(self._serials, len(slots)))
        self.context_cells[slots], self._worst[slots] = source + shared, cells - prompt
        unread: list[Prefix] = []
        if len(behind := np.flatnonzero(shared)):
            wanted = [tickets[index].shared for index in behind.tolist()]
            known, unread = self._pages.share(Counter(wanted))
            prefixes = [known[tokens] for tokens in wanted]
            self.prefixes |= zip(slots[behind].tolist(), prefixes, strict=True)
            self.prefix_page[slots[behind]] = [prefix.pages[0] for prefix in prefixes]
            self.context.borrow(slots[behind], [prefix.pages for prefix in prefixes])
        self.context.extend(slots, pages_for(source))
        self.own.extend(slots, pages_for(prompt + 1))
        return unread

    def pages_due(self, slots: Indices, steps: int) -> Indices:
        """How many more each needs, if all its beams take a new cell in each of the next steps."""
        beams = np.minimum(self._bound.take(slots) + steps * self._width, self._worst.take(slots))
        wanted = pages_for(self._prompt.take(slots) + beams)
        return np.maximum(wanted - self.own.held.take(slots), 0)

    def note_launched(self, slots: Indices) -> None:
        launched = np.zeros(len(self.serial), np.int64)
        launched[slots] = 1
        self.step += launched
        self.requests[:, 3] += launched
        self.steps_left -= launched
        self._bound += launched * self._width

    def note_ends(self, slots: Indices, ends: Indices, steps: Indices) -> None:
        """The device has said how many cells they had taken after so many `steps`."""
        self._bound[slots] = ends + self._width * (self.step.take(slots) - steps)

    def release(self, slots: Indices) -> None:
        self.own.release(slots)
        self.context.release(slots)
        for slot in slots.tolist() if self.prefixes else ():
            if prefix := self.prefixes.pop(slot, None):
                self._pages.leave(prefix)
        for column in (self.serial, self.steps_left, self.prefix_page, self._worst, self._bound):
            column[slots] = 0
        self._prompt[slots] = 0
