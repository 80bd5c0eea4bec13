"""CUDA graphs, on a CPU: operations are taped with their tensors, and replayed without Python.

As on a GPU, a replay sees no new host value and no tensor that has been replaced, and a capture
fails if it reads a value back.
"""

import torch
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes
from torch.utils._pytree import tree_leaves

from beamkit.backends.cuda import graphs
from beamkit.kernels import gate
from beamkit.kernels.registry import KERNELS

READS_BACK = {"item", "_local_scalar_dense", "is_nonzero", "nonzero", "masked_select", "allclose"}


def tensors_in(value):
    return [leaf for leaf in tree_leaves(value) if isinstance(leaf, torch.Tensor)]


class Tape(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        if (name := func.overloadpacket.__name__) in READS_BACK or name == "lift_fresh":
            raise RuntimeError(f"{name} is not permitted when the stream is capturing")
        return self.call(func, args, kwargs or {})

    def call(self, func, args, kwargs):
        output = func(*args, **kwargs)
        self.calls.append((func, args, kwargs, tensors_in(output)))
        return output

    def replay(self):
        for func, args, kwargs, outputs in self.calls:
            for fresh, kept in zip(tensors_in(func(*args, **kwargs)), outputs, strict=True):
                if fresh.untyped_storage().data_ptr() != kept.untyped_storage().data_ptr():
                    kept.copy_(fresh)


class TapedGraphs:
    """Gives every engine graphs, and counts their use."""

    def __init__(self, monkeypatch):
        self.captures = self.replays = 0
        self._tape, launcher = None, gate._launcher
        monkeypatch.setattr(gate, "_launcher", lambda *which: self.taped(launcher(*which)))
        monkeypatch.setattr(graphs, "recorder_for", lambda device, size: self._record)

    def taped(self, kernel):
        def launch(*args):
            if self._tape is None:
                return kernel(*args)
            with _disable_current_modes():  # a kernel is one operation
                return self._tape.call(kernel, args, {})

        return launch

    def _record(self, work):
        self.captures += 1
        try:
            with Tape() as tape:
                self._tape = tape
                output = work()
        finally:
            self._tape = None

        def replay():
            self.replays += 1
            tape.replay()
            return output

        return replay


def references_as_kernels(monkeypatch):
    """A CPU then takes the GPU's back end, far faster than under Triton's interpreter."""
    references = {kernel.reference.__module__: kernel.reference for kernel in KERNELS}
    monkeypatch.setenv("BEAMKIT_KERNELS", "interpret")
    monkeypatch.setattr(gate, "_launcher", lambda module, backend: references[module])
    monkeypatch.setattr(gate.Kernel, "check", lambda *_, **__: None)
    for kernel in KERNELS:
        monkeypatch.setattr(kernel, "_trusted", {})
