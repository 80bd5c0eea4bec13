"""When waiting requests may join a batch on an accelerator.

Newcomers are read without a graph, which takes as many launches for one as for a hundred.
"""

_SHARE = 4
_MOST_STEPS = 16


def wave_is_due(entering: int, running: int, steps_since_last: int) -> bool:
    """`entering` is how many requests could start now."""
    return entering * _SHARE >= running or steps_since_last >= _MOST_STEPS
