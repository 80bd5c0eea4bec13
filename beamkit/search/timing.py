"""Named sections of a step, for `beamkit bench` to time."""

import contextlib
from collections.abc import Callable

Timer = Callable[[str], contextlib.AbstractContextManager[object]]
untimed: Timer = contextlib.nullcontext
