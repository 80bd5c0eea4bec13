"""`doctor` on the GPU's code: Triton's kernels, half precision, graphs and a shared prefix."""

import json

import pytest
import torch

from beamkit.diagnostics import doctor
from beamkit.engines import parity
from beamkit.engines.embedded.engine import EmbeddedEngine
from beamkit.kernels import gate
from beamkit.kernels.registry import KERNELS, kernels_for
from beamkit.kernels.triton import paged
from tests.support.commands import beamkit
from tests.support.graphs import TapedGraphs
from tests.support.tf32 import Tf32

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


@pytest.fixture
def graphs(monkeypatch):
    monkeypatch.setenv("BEAMKIT_KERNELS", "interpret")
    # The interpreter is slow, so one family and a shorter search.
    monkeypatch.setattr(doctor, "_FAMILIES", ("llama",))
    monkeypatch.setattr(parity, "_SEARCHES", 3)
    monkeypatch.setattr(
        parity, "_PARAMS", parity.BeamParams(**vars(parity._PARAMS) | {"max_tokens": 7})
    )
    for kernel in KERNELS:
        monkeypatch.setattr(kernel, "_trusted", {})
    return TapedGraphs(monkeypatch)


def statuses(status):
    found = json.loads(beamkit("doctor", "--engine", "embedded", "--json", status=status).stdout)
    return {one["name"]: one["status"] for one in found if one["topic"] in ("kernel", "engine")}


def with_attention(monkeypatch, graphs, kernel):
    launcher, launch = gate._launcher, graphs.taped(kernel)
    monkeypatch.setattr(
        gate, "_launcher", lambda name, on: launch if "paged" in name else launcher(name, on)
    )


def test_it_passes_where_float32_is_rounded_to_tf32(graphs, monkeypatch):
    run, rounding = EmbeddedEngine.run, Tf32()

    def rounded(engine, requests):
        with rounding:
            return list(run(engine, requests))

    monkeypatch.setattr(EmbeddedEngine, "run", rounded)
    names = [kernel.name for kernel in kernels_for(torch.device("cpu"))]
    assert {"top_tokens", "paged_attention", "follow_parents"} < set(names)
    assert statuses(0) == dict.fromkeys(
        [*names, "embedded, llama", "embedded, llama, float16"], "ok"
    )
    assert rounding.products
    assert graphs.replays > graphs.captures > 0


def test_it_fails_a_kernel_that_lets_beams_see_each_others_cells(graphs, monkeypatch):
    def unmasked(q, layer, readings, rule):
        return paged.launch(q, layer, [one._replace(visible=None) for one in readings], rule)

    with_attention(monkeypatch, graphs, unmasked)
    monkeypatch.setattr(doctor.precision, "half_dtype", lambda device: None)
    found = statuses(1)
    # The engine's results are right, on the reference. That it fell back is the finding.
    assert [name for name in found if found[name] == "failed"] == [
        "paged_attention",
        "embedded, llama",
    ]


def test_it_fails_a_kernel_that_goes_wrong_only_in_a_real_search(graphs, monkeypatch):
    def forgetful(q, layer, readings, rule):
        forgets_prefixes = q.dtype.itemsize == 2 and len(q) != 9  # as the examples have
        return paged.launch(q, layer, readings[:1] if forgets_prefixes else readings, rule)

    with_attention(monkeypatch, graphs, forgetful)
    found = statuses(1)
    assert [name for name in found if found[name] == "failed"] == ["embedded, llama, float16"]
