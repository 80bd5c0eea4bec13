"""The interface of a constraint that keeps a state for each beam."""

from typing import Any, Protocol, runtime_checkable

from beamkit.constraints.bits import Bits


class Automaton(Protocol):
    """States are never changed once made, so any number of beams may continue from one."""

    def start(self) -> Any: ...

    def advance(self, state: Any, token: int) -> Any: ...

    def allowed(self, state: Any) -> Bits:
        """The tokens that may follow. What it says of EOS is not read: `accepts` decides that."""

    def accepts(self, state: Any) -> bool:
        """Whether the text may end here."""


@runtime_checkable
class Askable(Protocol):
    """An automaton that answers for one token much sooner than for all."""

    def admits(self, state: Any, token: int) -> bool:
        """Whether `allowed` would have it."""
