"""What the scheduler tells the worker about a step's beam groups."""

from dataclasses import dataclass, field
from typing import NamedTuple


class GroupStep(NamedTuple):
    """`rows` are the request ids of a group's beams: the leader alone, at its first step."""

    rows: list[str]
    width: int
    position: int  # of the token that each row takes in
    spec: bytes | None  # at the first step, which starts the search afresh


@dataclass
class StepPlan:
    steps: list[GroupStep] = field(default_factory=list)
