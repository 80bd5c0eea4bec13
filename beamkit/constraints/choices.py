"""A token trie over a catalogue of allowed outputs."""

from collections.abc import Sequence

import numpy as np

from beamkit.constraints.bits import Bits, token_set
from beamkit.constraints.catalogue import END, tokenize_catalogue
from beamkit.constraints.vocabulary import Vocabulary


class ChoiceTrie:
    """The trie is one sorted array: an edge is `node * V + token`, and edge i leads to node i + 1.

    A million entries take some tens of megabytes, and a look-up is a binary search.
    """

    def __init__(self, choices: Sequence[str], vocabulary: Vocabulary):
        self._size = vocabulary.size
        tokens = tokenize_catalogue(choices, vocabulary)
        ends = np.flatnonzero(tokens == END)
        lengths = np.diff(ends, prepend=-1) - 1
        starts = ends - lengths

        # Level by level: nodes are numbered in the order of their edges, which keeps all sorted.
        node = np.zeros(len(lengths), np.int64)
        unfinished = np.arange(len(lengths))
        levels, nodes = [], 1
        for depth in range(lengths.max()):
            unfinished = unfinished[lengths[unfinished] > depth]
            steps = node[unfinished] * self._size + tokens[starts[unfinished] + depth]
            edges, taken = np.unique(steps, return_inverse=True)
            node[unfinished] = nodes + taken
            nodes += len(edges)
            levels.append(edges)
        self._edges = np.concatenate(levels)
        self._complete = np.zeros(nodes, bool)
        self._complete[node] = True

    def start(self) -> int:
        return 0

    def advance(self, state: int, token: int) -> int:
        return int(self._edges.searchsorted(state * self._size + token)) + 1

    def allowed(self, state: int) -> Bits:
        base = state * self._size
        low, high = self._edges.searchsorted([base, base + self._size])
        return token_set(self._size, self._edges[low:high] - base)

    def accepts(self, state: int) -> bool:
        return bool(self._complete[state])
