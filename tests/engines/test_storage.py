"""KV cells, shared prefixes and passes over prompts, against brute force and transformers."""

import dataclasses
import random

import numpy as np
import pytest

import beamkit
from beamkit import BeamParams, Request
from beamkit.backends.reference import groups
from beamkit.backends.reference.ancestry import Ancestry
from tests.support.models import tiny_model
from tests.support.parity import SHORT, assert_as_transformers, behind_prefixes, direct_logprobs


@pytest.mark.parametrize("seed", range(10))
def test_a_beam_sees_its_ancestors_cells_and_takes_the_lowest_free_one(seed):
    rng, ancestry, seen = random.Random(seed), Ancestry(), {}
    for _ in range(150):
        if (slot := rng.randrange(12)) < 6 and (slot not in seen or rng.random() < 0.2):
            ancestry.start(slot, length := rng.choice([0, 1, 7, 8, 63, 64, 200]))
            seen[slot] = {0: set(range(length))}
        rows = [
            (slot, beam, rng.choice(list(seen[slot])))
            for slot in sorted(seen)
            for beam in sorted(rng.sample(range(70), rng.choice([1, 2, 4, 70 * (seed > 7) or 5])))
        ]
        if not rows:
            continue
        cells, visible = ancestry.extend(*np.array(rows).T)
        before, seen = seen, {slot: {} for slot in seen}
        taken = {slot: set() for slot in seen}
        for slot, _, parent in rows:
            taken[slot] |= before[slot][parent]
        for (slot, beam, parent), cell, bits in zip(rows, cells.tolist(), visible, strict=True):
            assert cell == min(set(range(cell + 1)) - taken[slot]) < ancestry.end[slot]
            taken[slot].add(cell)
            seen[slot][beam] = before[slot][parent] | {cell}
            assert set(np.flatnonzero(np.unpackbits(bits, bitorder="little"))) == seen[slot][beam]


@pytest.mark.parametrize("family", ["llama", "qwen2-window"])
def test_prefixes_that_come_and_go_in_little_memory(family, tmp_path, with_and_without_kernels):
    """A pass takes about thirty tokens, so most prompts and prefixes are cut into several."""
    model, requests = tiny_model(family, tmp_path), behind_prefixes(40, 12)
    engine = beamkit.load(tmp_path, memory_budget="1500KB", max_rows=12)
    assert engine.budget.pass_tokens < 40
    arrivals = [one for request in requests for one in (request, None)]
    assert_as_transformers(list(engine.run(arrivals)), requests, model)
    assert engine.backend.prefixes.computed > 12  # some were dropped, and needed again


@pytest.mark.parametrize("mixture", ["_mixture", "_cpu_mixture"])
@pytest.mark.parametrize("family", ["t5", "qwen2-window"])
def test_plain_torch_takes_long_runs_of_cells_in_blocks(family, mixture, tmp_path, monkeypatch):
    monkeypatch.setenv("BEAMKIT_KERNELS", "off")
    monkeypatch.setattr(groups, "_MOST_SCORES", 1)  # so that a block is 64 cells
    monkeypatch.setattr(groups, "_cpu_mixture", getattr(groups, mixture))
    model, requests = tiny_model(family, tmp_path), behind_prefixes(6, 2, seed=5)
    requests.append(Request(6, [*range(3, 70)] * 3, SHORT, 130))
    assert_as_transformers(list(beamkit.load(tmp_path).run(requests)), requests, model)


def test_where_a_prompt_is_cut_changes_no_bit(tmp_path):
    tiny_model("gpt2", tmp_path)
    small, large = (
        sorted(beamkit.load(tmp_path, memory_budget=size).run(behind_prefixes(9, 2)), key=str)
        for size in ("1MB", "1GB")
    )
    assert small == large


def test_two_runs_on_one_engine_may_take_turns(tmp_path):
    model, first, second = (
        tiny_model("llama", tmp_path),
        *(behind_prefixes(14, 7, seed=n) for n in (1, 2)),
    )
    engine = beamkit.load(tmp_path, memory_budget="2MB", max_rows=12)
    # Of many lengths, so that each run is in the midst of searches while the other goes on.
    for requests in (first, second):
        for at, one in enumerate(requests):
            params = BeamParams(beam_width=3, n_best=3, max_tokens=2 + at * 5 % 11)
            requests[at] = dataclasses.replace(one, params=params)
    results = list(zip(*zip(engine.run(first), engine.run(second), strict=True), strict=True))
    assert_as_transformers(results[0], first, model)
    assert_as_transformers(results[1], second, model)


@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
@pytest.mark.parametrize("family", ["llama", "qwen2-window"])
def test_half_precision_behind_prefixes_stays_near_transformers(family, dtype, tmp_path):
    model, requests = tiny_model(family, tmp_path), behind_prefixes(9, 2)
    for result in beamkit.load(tmp_path, dtype=dtype).run(requests):
        assert result.error is None
        for one in result.hypotheses:
            expected = direct_logprobs(model, requests[result.id].prompt, one.token_ids)
            assert one.token_logprobs == pytest.approx(expected, abs=0.3)
