"""CUDA graphs of functions, one for each set of shapes that recurs. None is discarded."""

import functools
import warnings
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from beamkit.backends.device import is_out_of_memory
from beamkit.errors import first_line
from beamkit.search.tables import Parcel, power_of_two, upload_all

Replay = Callable[[], Tensor]
Recorder = Callable[[Replay], Replay]

# A capture costs several steps, so a shape that is only passing through is not given one.
_STEPS_BEFORE_CAPTURE = 3
_MOST_GRAPHS = 512
_ALIGNMENT = 256


@functools.cache
def _capture_stream(device: torch.device) -> torch.cuda.Stream:
    """One for good: freed memory serves only its own stream, and each has a cuBLAS workspace."""
    with torch.cuda.stream(stream := torch.cuda.Stream(device)):
        # Made during a capture, the workspace would keep the graphs' pool alive for ever.
        ones = torch.ones(64, 64, dtype=torch.float16, device=device)
        functional.linear(ones @ ones, ones, ones[0])
    stream.synchronize()
    return stream


def cuda_recorder(device: torch.device, size: int) -> Recorder:
    """Its graphs share one pool of `size` bytes or more, which goes when they have all gone."""
    pool, unclaimed = torch.cuda.graph_pool_handle(), [size]

    def record(work: Replay) -> Replay:
        graph = torch.cuda.CUDAGraph()
        # Not `torch.cuda.graph`, which empties the allocator's cache for every capture.
        with torch.cuda.device(device), torch.cuda.stream(_capture_stream(device)):
            graph.capture_begin(pool, "thread_local")
            try:
                # A pool's blocks serve only smaller needs, so it starts with one for the largest.
                while unclaimed:
                    torch.empty(unclaimed.pop(), dtype=torch.uint8, device=device)
                output = work()
            finally:
                graph.capture_end()

        def replay() -> Tensor:
            graph.replay()
            return output

        return replay

    return record


def recorder_for(device: torch.device, size: int) -> Recorder | None:
    return cuda_recorder(device, size) if device.type == "cuda" else None


class _Arena:
    """Bytes that all graphs use in turn. When it grows, the earlier graphs keep the old ones."""

    def __init__(self, device: torch.device):
        self._bytes = torch.empty(0, dtype=torch.uint8, device=device)

    def tensors(self, start: int, like: Sequence[Tensor]) -> list[Tensor]:
        """Its first `start` bytes, and then tensors like these."""
        sizes = [-(-size // _ALIGNMENT) * _ALIGNMENT for size in (start, *(t.nbytes for t in like))]
        if sum(sizes) > len(self._bytes):
            self._bytes = self._bytes.new_zeros(power_of_two(sum(sizes)))
        first, *parts = self._bytes[: sum(sizes)].split(sizes)
        pairs = zip(parts, like, strict=True)
        return [first[:start], *(part[: t.nbytes].view(t.dtype).view(t.shape) for part, t in pairs)]


class _Inputs:
    """The tensors that a graph reads. All that come from the host travel in one copy."""

    def __init__(self, arena: _Arena, arrays: Sequence[NDArray[Any]], tensors: Sequence[Tensor]):
        self._parcel = Parcel(arrays)
        self._sent, *self._tensors = arena.tensors(self._parcel.size, tensors)
        self.all = [*self._parcel.opened(self._sent), *self._tensors]

    def load(self, arrays: Sequence[NDArray[Any]], tensors: Sequence[Tensor]) -> None:
        self._parcel.send(arrays, self._sent)
        for static, tensor in zip(self._tensors, tensors, strict=True):
            static.copy_(tensor)


class Graphs:
    """A `Replayer`. All its graphs write to one output, which lasts until the next call."""

    def __init__(self, device: torch.device, size: int):
        self._device, self._record = device, recorder_for(device, size)
        self._seen: Counter[Hashable] = Counter()
        self._graphs: dict[Hashable, tuple[_Inputs, Replay]] = {}
        self._inputs, self._outputs = _Arena(device), _Arena(device)

    def __call__(
        self,
        work: Callable[..., Tensor],
        key: Hashable,
        arrays: Sequence[NDArray[Any]],
        tensors: Sequence[Tensor] = (),
        changed: Sequence[Tensor] = (),
    ) -> Tensor:
        shapes = key, *[one.shape for one in arrays], *[one.shape for one in tensors]
        if graph := self._graphs.get(shapes):
            graph[0].load(arrays, tensors)
            return graph[1]()
        self._seen[shapes] += 1
        is_due = self._seen[shapes] >= _STEPS_BEFORE_CAPTURE and len(self._graphs) < _MOST_GRAPHS
        if self._record is None or not is_due:
            return work(*upload_all(arrays, self._device), *tensors)
        inputs = _Inputs(self._inputs, arrays, tensors)
        inputs.load(arrays, tensors)
        return self._capture(self._record, shapes, work, inputs, changed)

    def _capture(
        self,
        record: Recorder,
        shapes: Hashable,
        work: Callable[..., Tensor],
        inputs: _Inputs,
        changed: Sequence[Tensor],
    ) -> Tensor:
        """The graph is checked against the plain step, from the same state."""
        before = [tensor.clone() for tensor in changed]

        def undo() -> None:
            for tensor, values in zip(changed, before, strict=True):
                tensor.copy_(values)

        expected = work(*inputs.all)
        _, output = self._outputs.tensors(0, [expected])
        try:
            undo()  # a recorder may run the work as it records it
            replay = record(lambda: output.copy_(work(*inputs.all)))
            undo()
            if not torch.allclose(replay(), expected, rtol=0.02, atol=0.02, equal_nan=True):
                raise RuntimeError("a replay gave other results")
        except RuntimeError as error:
            if is_out_of_memory(error):
                raise
            self._record = None
            self._graphs.clear()
            warnings.warn(f"CUDA graphs are off: {first_line(error)}", stacklevel=2)
            undo()
            return work(*inputs.all)
        self._graphs[shapes] = inputs, replay
        return output
