"""Giving a solver what it needs of an engine, beyond searches."""

import contextlib
from dataclasses import replace

from beamkit.engines.base import Engine
from beamkit.engines.paired import with_reranker
from beamkit.tasks.solver import Solver


def equipped(engine: Engine, solver: Solver) -> contextlib.AbstractContextManager[Engine]:
    """Raises for what the engine cannot do, before any row has been tried."""
    if solver.needs_scores:
        engine.need_scores()
    if solver.needs_prefixes:
        engine.check(replace(solver.params, prefix=(0,)))
    return with_reranker(engine, solver.reranker)
