"""The outcome of a step, on the device and as the host reads it."""

from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor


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


class Record(NamedTuple):
    """One request's part of a transition, on the host: `Picks` fields as float32 rows [4, K]."""

    live: NDArray[np.float32]
    ended: NDArray[np.float32]
    fault: Fault

    @property
    def parents(self) -> NDArray[np.int64]:
        return self.live[0].astype(np.int64)

    @property
    def tokens(self) -> NDArray[np.int64]:
        return self.live[1].astype(np.int64)

    @property
    def alive(self) -> NDArray[np.bool_]:
        return self.live[3] > -np.inf


class Readout(NamedTuple):
    """A whole transition on the host, as one array [R, 9, K] that is cheap to send."""

    packed: NDArray[np.float32]

    def record(self, request: int) -> Record:
        rows = self.packed[request]
        return Record(rows[:4], rows[4:8], Fault(int(rows[8, 0])))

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
    """`live` [R, K] are the beams that go on, and `ended` [R, K] the hypotheses just finished.

    A request with no live beam is done. An empty place has parent 0 and token 0, so an engine may
    compute it like any other. The copy to the host starts at once, and only `read` waits for it.
    """

    def __init__(self, live: Picks, ended: Picks, fault: Tensor):
        self.live, self.ended = live, ended
        # Token ids are exact in float32 up to 2**24, far above any vocabulary.
        fields = [*live, *ended, fault[:, None].expand_as(live.total)]
        packed = torch.stack([field.float() for field in fields], 1)
        self._copied: Any = None
        self._host = packed.to("cpu", non_blocking=packed.is_cuda)
        if packed.is_cuda:
            self._copied = torch.cuda.current_stream(packed.device).record_event()

    def read(self) -> Readout:
        if self._copied is not None:
            self._copied.synchronize()
        return Readout(self._host.numpy())
