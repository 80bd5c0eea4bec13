"""The outcome of a step, on the device and as the host reads it."""

import threading
from collections import deque
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

RECORD_ROWS = 9


class Picks(NamedTuple):
    """Continuations, each [R, C]. An empty place has a `total` of -inf."""

    parent: Tensor
    token: Tensor
    logprob: Tensor  # of the token
    total: Tensor  # of the whole hypothesis

    def take(self, order: Tensor) -> "Picks":
        return Picks(*(field.gather(1, order) for field in self))

    def where(self, keep: Tensor) -> "Picks":
        return self._replace(total=torch.where(keep, self.total, -torch.inf))

    @staticmethod
    def join(parts: "list[Picks]") -> "Picks":
        return Picks(*(torch.cat(fields, 1) for fields in zip(*parts, strict=True)))


class Fault(IntEnum):
    NONE = 0
    NOT_A_NUMBER = 1
    GRAMMAR_LIMIT = 2


def packed(live: Picks, ended: Picks, fault: Tensor, *more: Tensor) -> Tensor:
    """[R, 9 or more, K] in float32, where token ids are exact up to 2**24."""
    fields = [*live, *ended, fault[:, None].expand_as(live.total), *more]
    return torch.stack([field.float() for field in fields], 1)


def empty_records(shape: tuple[int, ...], device: torch.device) -> Tensor:
    """[R, 9, K] for a `shape` of [R, K], with every place empty."""
    records = torch.zeros(shape[0], RECORD_ROWS, shape[1], device=device)
    records[:, 3:8:4].fill_(-torch.inf)  # the totals
    return records


class Record(NamedTuple):
    """One request's part of a transition, on the host."""

    packed: NDArray[np.float32]  # [9, K]: the fields of the live and ended `Picks`, and the fault

    @property
    def parents(self) -> NDArray[np.int64]:
        return self.packed[0].astype(np.int64)

    @property
    def tokens(self) -> NDArray[np.int64]:
        return self.packed[1].astype(np.int64)

    @property
    def alive(self) -> NDArray[np.bool_]:
        return self.packed[3] > -np.inf

    @property
    def fault(self) -> Fault:
        return Fault(int(self.packed[8, 0]))


class Readout(NamedTuple):
    """A whole transition on the host, as one array [R, 9, K] that is cheap to send."""

    packed: NDArray[np.float32]

    def record(self, request: int) -> Record:
        return Record(self.packed[request])

    @property
    def parents(self) -> NDArray[np.int64]:
        return self.packed[:, 0].astype(np.int64)

    @property
    def tokens(self) -> NDArray[np.int64]:
        return self.packed[:, 1].astype(np.int64)

    @property
    def alive(self) -> NDArray[np.bool_]:
        return self.packed[:, 3] > -np.inf


class Transition:
    """The beams that go on and the hypotheses just finished, `packed` as [R, 9, K].

    A request with no live beam is done. An empty place has parent 0 and token 0, so an engine may
    compute it like any other. The copy to the host starts at once, and only `read` waits for it.
    """

    def __init__(self, records: Tensor, buffers: "TransitionBuffers"):
        self._buffer = buffers.lend(self, records.numel()).view(records.shape)
        self._buffer.copy_(records, non_blocking=records.is_cuda)
        self._copied: Any = None
        if records.is_cuda:
            self._copied = torch.cuda.current_stream(records.device).record_event()
        self._readout: Readout | None = None
        self._lock = threading.Lock()  # vLLM reads outputs on a thread of its own

    def read(self) -> Readout:
        with self._lock:
            if self._readout is None:
                if self._copied is not None:
                    self._copied.synchronize()
                self._readout = Readout(self._buffer.numpy().copy())
            return self._readout


class TransitionBuffers:
    """A ring of host buffers, pinned on CUDA. The host waits only if it gets a whole ring ahead."""

    def __init__(self, device: torch.device, slots: int, size: int):
        self._pinned = device.type == "cuda"
        self._ring: deque[tuple[Tensor, Transition | None]] = deque(
            (torch.empty(size, pin_memory=self._pinned), None) for _ in range(slots)
        )

    def lend(self, borrower: Transition, size: int) -> Tensor:
        buffer, previous = self._ring.popleft()
        if previous is not None:
            previous.read()
        if len(buffer) < size:
            buffer = torch.empty(2 * size, pin_memory=self._pinned)
        self._ring.append((buffer, borrower))
        return buffer[:size]
