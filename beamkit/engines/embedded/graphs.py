"""CUDA graphs of the forward pass, one for each bucket of batch shapes."""

import warnings
from collections import Counter
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from beamkit.engines.embedded.device import is_out_of_memory
from beamkit.errors import first_line
from beamkit.models.attention import StepInputs
from beamkit.models.kv import CellStore
from beamkit.models.linear import row_bucket
from beamkit.search.tables import grown, upload

HostInputs = StepInputs[NDArray[Any]]
Forward = Callable[[StepInputs[Tensor]], Tensor]
Replay = Callable[[], Tensor]
Recorder = Callable[[Replay], Replay]

# A capture costs several steps, so a shape that is only passing through is not given one.
_STEPS_BEFORE_CAPTURE = 3


def uploaded(inputs: HostInputs, device: torch.device) -> StepInputs[Tensor]:
    return StepInputs(*(upload(array, device) for array in inputs))


def cuda_recorder(device: torch.device) -> Recorder:
    """Its graphs share their memory, so a replay's output lasts only until the next replay."""
    pool = torch.cuda.graph_pool_handle()

    def record(work: Replay) -> Replay:
        graph, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream(device)
        with torch.cuda.device(device), torch.cuda.graph(graph, pool, stream, "thread_local"):
            output = work()

        def replay() -> Tensor:
            graph.replay()
            return output

        return replay

    return record


def recorder_for(device: torch.device) -> Recorder | None:
    return cuda_recorder(device) if device.type == "cuda" else None


def _padded(inputs: HostInputs, own: CellStore, source: CellStore) -> HostInputs:
    """As large as the KV storage. The added rows repeat the last, and write what it writes."""
    _, slots, _, cells, _ = own.layers[0].shape
    _, source_slots, _, source_cells, _ = source.layers[0].shape
    slots, rows = min(slots, source_slots or slots), inputs.rows.shape[1]
    return StepInputs(
        np.pad(inputs.rows, ((0, 0), (0, row_bucket(rows) - rows)), "edge"),
        grown(inputs.visible, (slots, 0, cells), False),
        grown(inputs.distance, (slots, cells), 0),
        grown(inputs.position, (slots,), 0),
        grown(inputs.in_source, (slots, source_cells), False),
    )


class StepGraphs:
    """Runs `forward`, through a graph where the device has them and the shape has recurred."""

    def __init__(self, forward: Forward, own: CellStore, source: CellStore, device: torch.device):
        self._forward, self._own, self._source, self._device = forward, own, source, device
        self._record = recorder_for(device)
        self._storage = 0, 0
        self._seen: Counter[Hashable] = Counter()
        self._graphs: dict[Hashable, tuple[StepInputs[Tensor], Replay]] = {}

    def __call__(self, inputs: HostInputs) -> Tensor:
        if self._record is None:
            return self._forward(uploaded(inputs, self._device))
        # A graph holds the addresses of the KV storage, which moves when it grows.
        if (storage := (self._own.moves, self._source.moves)) != self._storage:
            self._storage, self._record = storage, recorder_for(self._device)
            self._graphs.clear()
            self._seen.clear()
        padded = _padded(inputs, self._own, self._source)
        shape, fresh = tuple(array.shape for array in padded), uploaded(padded, self._device)
        if shape in self._graphs:
            static, replay = self._graphs[shape]
            for buffer, values in zip(static, fresh, strict=True):
                buffer.copy_(values)
            return replay()[: inputs.rows.shape[1]]
        logits = self._forward(fresh)
        self._seen[shape] += 1
        if self._seen[shape] == _STEPS_BEFORE_CAPTURE:
            self._capture(shape, fresh, logits)
        return logits[: inputs.rows.shape[1]]

    def _capture(self, shape: Hashable, static: StepInputs[Tensor], expected: Tensor) -> None:
        """A step may be run twice: it writes the same KV again."""
        assert self._record is not None
        forward = self._forward
        try:
            replay = self._record(lambda: forward(static))
            if not torch.allclose(replay(), expected, rtol=0.02, atol=0.1, equal_nan=True):
                raise RuntimeError("its replay gave other logits")
        except RuntimeError as error:
            if is_out_of_memory(error):
                raise
            self._record = None
            warnings.warn(f"CUDA graphs are off: {first_line(error)}", stacklevel=2)
        else:
            self._graphs[shape] = static, replay
