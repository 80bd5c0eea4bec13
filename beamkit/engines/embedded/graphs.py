"""CUDA graphs of a function of tensors, one for each set of shapes that recurs."""

import functools
import warnings
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from beamkit.engines.embedded.device import is_out_of_memory
from beamkit.errors import first_line
from beamkit.search.tables import staged, upload

Replay = Callable[[], Tensor]
Recorder = Callable[[Replay], Replay]

# A capture costs several steps, so a shape that is only passing through is not given one.
_STEPS_BEFORE_CAPTURE = 3
_MOST_GRAPHS = 128
_ALIGNMENT = 256


@functools.cache
def _capture_stream(device: torch.device) -> torch.cuda.Stream:
    """One for good: freed memory serves only its own stream, and each has a cuBLAS workspace."""
    return torch.cuda.Stream(device)


def cuda_recorder(device: torch.device) -> Recorder:
    """Its graphs share one pool of memory, which goes when they have all gone."""
    pool = torch.cuda.graph_pool_handle()

    def record(work: Replay) -> Replay:
        graph, stream = torch.cuda.CUDAGraph(), _capture_stream(device)
        with torch.cuda.device(device), torch.cuda.graph(graph, pool, stream, "thread_local"):
            output = work()

        def replay() -> Tensor:
            graph.replay()
            return output

        return replay

    return record


def recorder_for(device: torch.device) -> Recorder | None:
    return cuda_recorder(device) if device.type == "cuda" else None


class _Inputs:
    """The tensors that a graph reads. All that come from the host travel in one copy."""

    def __init__(
        self,
        arrays: Sequence[NDArray[Any]],
        tensors: Sequence[Tensor],
        rows: int,
        device: torch.device,
    ):
        starts = np.cumsum([0, *(-(-array.nbytes // _ALIGNMENT) * _ALIGNMENT for array in arrays)])
        self._on_host = np.zeros(starts[-1], np.uint8)
        self._on_device = torch.zeros(int(starts[-1]), dtype=torch.uint8, device=device)
        self._arrays, self.all = [], []
        for array, start in zip(arrays, starts.tolist(), strict=False):
            span = slice(start, start + array.nbytes)
            self._arrays.append(view := self._on_host[span].view(array.dtype).reshape(array.shape))
            dtype = torch.from_numpy(view).dtype
            self.all.append(self._on_device[span].view(dtype).view(array.shape))
        self._tensors = [tensor.new_zeros(rows, *tensor.shape[1:]) for tensor in tensors]
        self.all += self._tensors

    def load(self, arrays: Sequence[NDArray[Any]], tensors: Sequence[Tensor]) -> None:
        for view, array in zip(self._arrays, arrays, strict=True):
            view[...] = array
        device = self._on_device.device
        self._on_device.copy_(staged(self._on_host, device), non_blocking=device.type == "cuda")
        for static, tensor in zip(self._tensors, tensors, strict=True):
            static[: tensor.shape[0]].copy_(tensor)


class Graphs:
    """A `Replayer`. All its graphs write to one output, which lasts until the next call."""

    def __init__(self, device: torch.device):
        self._device, self._record = device, recorder_for(device)
        self._seen: Counter[Hashable] = Counter()
        self._graphs: dict[Hashable, tuple[_Inputs, Replay]] = {}
        self._output = torch.empty(0)

    @property
    def enabled(self) -> bool:
        return self._record is not None

    def clear(self) -> None:
        self._graphs.clear()
        self._seen.clear()
        self._output = torch.empty(0)
        self._record = self._record and recorder_for(self._device)

    def __call__(
        self,
        work: Callable[..., Tensor],
        key: Hashable,
        arrays: Sequence[NDArray[Any]],
        tensors: Sequence[Tensor] = (),
        rows: int = 0,
    ) -> Tensor:
        shapes = key, rows, *(one.shape for one in arrays), *(one.shape[1:] for one in tensors)
        if graph := self._graphs.get(shapes):
            graph[0].load(arrays, tensors)
            return graph[1]()
        result = work(*(upload(array, self._device) for array in arrays), *tensors)
        self._seen[shapes] += 1
        if self.enabled and self._seen[shapes] >= _STEPS_BEFORE_CAPTURE:
            inputs = _Inputs(arrays, tensors, rows, self._device)
            inputs.load(arrays, tensors)
            self._capture(shapes, work, inputs, result)
        return result

    def _capture(
        self, shapes: Hashable, work: Callable[..., Tensor], inputs: _Inputs, expected: Tensor
    ) -> None:
        """`work` runs again, so whatever it writes it must write the same."""
        # A pool's blocks serve only smaller graphs, so the largest starts a pool of its own.
        if expected.numel() > len(self._output) or len(self._graphs) >= _MOST_GRAPHS:
            self.clear()
            self._output = expected.new_zeros(expected.numel())
        output = self._output[: expected.numel()].view(expected.shape)
        assert self._record is not None
        try:
            replay = self._record(lambda: output.copy_(work(*inputs.all)))
            if not torch.allclose(replay(), expected, rtol=0.02, atol=0.02, equal_nan=True):
                raise RuntimeError("a replay gave other results")
        except RuntimeError as error:
            if is_out_of_memory(error):
                raise
            self._record = None
            self.clear()
            warnings.warn(f"CUDA graphs are off: {first_line(error)}", stacklevel=2)
        else:
            self._graphs[shapes] = inputs, replay
