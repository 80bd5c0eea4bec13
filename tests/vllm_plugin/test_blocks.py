"""The host's count of block references, against a table of every beam's blocks."""

import itertools
import random

import numpy as np
import pytest

from beamkit.engines.vllm import wire
from beamkit.search.transition import Readout
from beamkit.types import SearchSpec
from beamkit.vllm_plugin.groups import Group, Progress


class Pool:
    """A `BlockSource` that knows which blocks are out."""

    index = 0

    def __init__(self, block_size):
        self.block_size, self.out, self.leaders_back = block_size, set(), set()
        self._ids = itertools.count()

    def take(self, count):
        self.out.update(blocks := list(itertools.islice(self._ids, count)))
        self.latest = blocks
        return blocks

    def give_back(self, blocks):
        for block in blocks:
            self.out.remove(block)

    def give_back_leaders(self, request_id, column):
        assert (request_id, column) not in self.leaders_back
        self.leaders_back.add((request_id, column))


class Search:
    """A group, with each beam's full blocks spelled out."""

    def __init__(self, name, rng, pool):
        spec = SearchSpec((0,) * rng.randint(1, 9), rng.randint(1, 6), 999)
        self.group, self.pool = Group(name, wire.encode_spec(spec), [pool]), pool
        self.position = len(spec.prompt_ids) - 1
        self.full, self.writing, self.ever = [[] for _ in range(spec.beam_width)], [], set()

    def write(self):
        if self.position >= self.group.opens_at:
            self.group.extend(self.position)
            leaders = self.group.rows[0], self.position // self.pool.block_size
            self.writing = [leaders, *self.pool.latest]
            self.ever.update(self.writing)
        self.position += 1
        if self.writing and self.position % self.pool.block_size == 0:
            self.full = [[*own, last] for own, last in zip(self.full, self.writing, strict=True)]
            self.writing = []

    def held(self):
        return {*self.writing, *itertools.chain(*self.full)}


@pytest.mark.parametrize("seed", range(12))
def test_a_block_returns_in_the_step_that_it_loses_its_last_beam(seed):
    rng = random.Random(seed)
    pool, names = Pool(rng.choice([1, 2, 4, 7])), map(str, itertools.count())
    progress, searches = Progress([pool]), []
    for _ in range(120):
        searches += [Search(next(names), rng, pool) for _ in range(rng.random() < 0.3)]
        stepping = [search for search in searches if rng.random() < 0.9]
        packed = np.zeros((len(stepping) + 1, 9, 6), np.float32)
        for record, search in zip(packed, stepping, strict=False):
            search.write()
            beams = range(search.group.width)
            parents = [beam if rng.random() < 0.8 else rng.choice(beams) for beam in beams]
            record[0, : len(beams)], search.full = parents, [search.full[p] for p in parents]
        progress.take_in([*(search.group for search in stepping), None], Readout(packed))

        held = set().union(*(search.held() for search in searches))
        assert pool.out == {block for block in held if isinstance(block, int)}
        for search in searches:
            assert search.ever & pool.leaders_back == {
                block for block in search.ever - held if not isinstance(block, int)
            }
        if searches and rng.random() < 0.15:
            progress.forget(group := searches.pop(rng.randrange(len(searches))).group)
            group.release()
