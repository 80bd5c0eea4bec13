"""What a GPU would be asked to do, counted on torch's meta device at real sizes. It takes no GPU.

    python -m eval.benchmark.device_cost       # in an environment that has Triton

The rates are estimates. Each launch is given the longer of its arithmetic's and its bytes' time, at
an H100's peak. Launches themselves and the host cost nothing here.
"""

import argparse
import random
import weakref
from collections import Counter

import pytest
import torch

from beamkit import BeamParams, Request
from beamkit.backends.cuda.workspace import Workspace
from beamkit.backends.tickets import Tickets
from beamkit.kernels import gate
from beamkit.kernels.storing import PAGE
from eval.benchmark.on_gpu.gptj import PARAMS, mlperf_prompts
from tests.support.graphs import tensors_in
from tests.support.meta_gpu import MetaGpu, meta_engine, real_config

FLOPS, FP8_FLOPS, BANDWIDTH = 750e12, 1500e12, 3e12
BUDGETS = {"bfloat16": 56 * 2**30, "fp8": 61 * 2**30}  # what 80 GB leave beside GPT-J
_DEPTHS = {"gptj": "n_layer", "qwen2": "num_hidden_layers", "marian": "decoder_layers"}


def _bytes(*values):
    return sum(tensor.nbytes for tensor in tensors_in(values))


class Meter(MetaGpu):
    """`seconds` are by phase and by kind of work. `graphs` has a weak reference to each."""

    def __init__(self, monkeypatch):
        super().__init__(monkeypatch, most_shadowed=2**25)
        self.seconds, self.graphs, self.phase, self._in_kernel = Counter(), [], "prompts", False
        fast = gate.Kernel.fast
        monkeypatch.setattr(gate.Kernel, "fast", lambda *given: self._metered(fast, *given))

    def _add(self, kind, size, flops=0, rate=FLOPS):
        self.seconds[self.phase, kind] += max(size / BANDWIDTH, flops / rate)

    def _metered(self, fast, kernel, *args):
        self._in_kernel = True
        output = fast(kernel, *args)
        self._in_kernel = False
        if kernel.name == "fp8_product":
            flops = 2 * output.numel() * args[0].values.shape[1]
            self._add("products", _bytes(args, output), flops, FP8_FLOPS)
        elif kernel.name == "prompt_attention":  # half of the pairs, in two products
            pairs = sum(length**2 for length in args[3].lengths)
            self._add("attention", 0, 2 * pairs * output[0].numel())
            self._add("other", _bytes(args[:3], output))
        elif kernel.name == "rotate_and_store":  # at most, all is read and written once
            self._add("other", 2 * _bytes(args[0]))
        elif kernel.name == "paged_attention":  # its keys and values are counted by the step
            self._add("other", _bytes(args[0], output))
        elif kernel.name != "follow_parents":
            self._add("other", _bytes(args, output))
        return output

    def _follow(self, func, args, kwargs, inputs, output):
        name = func.overloadpacket.__name__
        if name in ("mm", "addmm", "_addmm_activation"):
            flops = 2 * output.numel() * args[-1].shape[0]
            self._add("products", _bytes(inputs, output), flops)
        elif not ("empty" in name or self._in_kernel):
            # These touch a part of their first argument.
            is_sparse = name.startswith(("index", "embedding"))
            self._add("other", 2 * _bytes(inputs[1:]) if is_sparse else _bytes(inputs, output))
        super()._follow(func, args, kwargs, inputs, output)

    def _recorder(self, size):
        record = super()._recorder(size)

        def metered(work):
            before, self.seconds = self.seconds, Counter()
            replay = record(work)
            cost, self.seconds = self.seconds, before

            def replayed():
                total = self.seconds + cost
                output, self.seconds = replay(), total
                return output

            self.graphs.append(weakref.ref(replayed))
            return replayed

        return metered

    def cells_in_use(self, space):
        """Those of the prompts, and those that some beam sees."""
        slots = space.slots.serial.nonzero()[0]
        with torch.utils._python_dispatch._disable_current_modes():
            visible, end = (self._shadow(one)[slots] for one in space._cells[:2])
            seen = visible.any(1) & (torch.arange(visible.shape[2]) < end[:, None])
            return int(seen.sum()) + int(space.slots.requests[slots, 2].sum())


def kernels_for_a_layer(family, dtype):
    """In a step. Qwen's requests are behind a shared prefix, as questions about a schema are."""
    counts, rng = [], random.Random(0)
    head = rng.choices(range(3, 999), k=600 * (family == "qwen2"))
    for depth in (2, 3):
        with pytest.MonkeyPatch.context() as patch, MetaGpu(patch) as gpu:
            config = real_config(family, **{_DEPTHS[family]: depth})
            engine = meta_engine(config, dtype, memory_budget=BUDGETS["fp8"])
            batch, ticket_for = engine.backend.new_batch(), Tickets(engine.info)
            for at in range(32):
                prompt = head + rng.choices(range(3, 999), k=30)
                batch.add(ticket_for(Request(at, prompt, BeamParams(max_tokens=9), len(head))))
            batch.step()
            with gpu.counted() as launches:
                batch.step()
        counts.append(launches.total())
    return counts[1] - counts[0]


def mlperf_job(dtype, samples, budget=None):
    """Figures of a job on GPT-J, by name."""
    cells, launch = Counter(), Workspace.launch
    with pytest.MonkeyPatch.context() as patch, Meter(patch) as meter:

        def watched(space, slots):
            meter.phase = "steps"
            flight = launch(space, slots)
            used, pages = meter.cells_in_use(space), space.pages
            meter._add("attention", used * engine.budget.cell_bytes)
            cells.update(used=used, held=PAGE * (pages.count - pages.available))
            if space.slots.serial.max() < samples:  # more are waiting
                cells.update(used_when_full=used, pool=PAGE * pages.count)
            meter.phase = "prompts"
            return flight

        patch.setattr(Workspace, "launch", watched)
        engine = meta_engine(real_config("gptj"), dtype, memory_budget=budget or BUDGETS[dtype])
        assert not any(one.error for one in engine.beam_search(mlperf_prompts(samples), PARAMS))
        discarded = sum(graph() is None for graph in meter.graphs)
    seconds = meter.seconds
    return {
        "other bytes": seconds["prompts", "other"] / seconds["prompts", "products"],
        "held in use": cells["used"] / cells["held"],
        "pool in use": cells["used_when_full"] / max(1, cells["pool"]),
        "graphs": len(meter.graphs),
        "discarded": discarded,
        "rate": samples / seconds.total(),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--samples", type=int, default=512)
    samples = parser.parse_args().samples

    def row(name, values, form=""):
        print(f"| {name} | {' | '.join(format(value, form) for value in values)} |", flush=True)

    row("", BUDGETS)
    row("---", ["---"] * len(BUDGETS))
    for family, name in (("gptj", "GPT-J"), ("qwen2", "Qwen"), ("marian", "Marian")):
        row(f"Kernels for a layer of {name}", [kernels_for_a_layer(family, one) for one in BUDGETS])
    jobs = [mlperf_job(dtype, samples) for dtype in BUDGETS]
    for key, name, form in (
        ("other bytes", "Other bytes, over GPT-J's products on prompts", ".1%"),
        ("held in use", "Cells in use, of the pages that requests hold", ".1%"),
        ("pool in use", "Cells in use, of the whole pool while requests wait", ".1%"),
        ("graphs", "Graphs captured", ""),
        ("discarded", "Graphs discarded", ""),
        ("rate", "Samples a second on MLPerf's lengths: an estimate", ".1f"),
    ):
        row(name, [job[key] for job in jobs], form)


if __name__ == "__main__":
    main()
