"""A search's back-pointers on the host, from which its hypotheses are read at the end."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from beamkit.errors import RowError
from beamkit.params import DiverseGroups
from beamkit.search.length import OFFSETS, length_divisor
from beamkit.search.transition import Fault, Record
from beamkit.types import SearchSpec

_FAULTS = {
    Fault.NOT_A_NUMBER: "The model produced NaN or infinite logits. Try bfloat16 or float32.",
    Fault.GRAMMAR_LIMIT: "The grammar exceeded llguidance's limits on this row. Simplify it.",
}


class Path(NamedTuple):
    """A finished hypothesis before it has text."""

    score: float
    logprob: float
    token_ids: list[int]
    token_logprobs: list[float]


class Trellis:
    def __init__(self, spec: SearchSpec):
        self._spec = spec
        self._steps: list[NDArray[np.float32]] = []  # each [steps, 9, K], as in a `Readout`
        self.done = False

    def append(self, record: Record) -> None:
        self.extend(record.packed[None])
        self.done = not record.alive.any()

    def extend(self, records: NDArray[np.float32]) -> None:
        # A copy, so that a long search does not keep whole batches' transitions alive.
        self._steps.append(records[:, :, : self._spec.beam_width].copy())

    @property
    def fault(self) -> Fault:
        return Record(self._steps[-1][-1]).fault

    def best(self) -> list[Path]:
        """The n-best list. Equal scores keep the order in which they finished."""
        if self.fault:
            raise RowError(_FAULTS[self.fault])
        spec, steps = self._spec, np.concatenate(self._steps)
        step, place = np.nonzero(steps[:, 7] > -np.inf)
        if not len(step):
            raise RowError(
                f"No output satisfies the constraints within max_tokens={spec.max_tokens} at beam "
                f"width {spec.beam_width}. Allow more tokens, widen the beam or relax a constraint."
            )
        offset = OFFSETS[spec.length_normalization]
        scores = steps[step, 7, place] / length_divisor(step + 1, spec.length_penalty, offset)
        paths: list[Path] = []
        seen = set()
        for found in np.argsort(-scores, kind="stable"):
            path = _trace(steps, int(step[found]), int(place[found]), float(scores[found]))
            # Groups search apart and may agree. Samples may too, but there repeats carry weight.
            if isinstance(spec.strategy, DiverseGroups) and tuple(path.token_ids) in seen:
                continue
            seen.add(tuple(path.token_ids))
            paths.append(path)
            if len(paths) == spec.n_best:
                break
        return paths


def _trace(steps: NDArray[np.float32], last: int, place: int, score: float) -> Path:
    parent, token, logprob, total = steps[last, 4:8, place].tolist()
    tokens, logprobs = [int(token)], [logprob]
    for step in range(last - 1, -1, -1):
        parent, token, logprob = steps[step, :3, int(parent)].tolist()
        tokens.append(int(token))
        logprobs.append(logprob)
    return Path(score, total, tokens[::-1], logprobs[::-1])
