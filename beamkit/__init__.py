"""Exact, fast beam search for offline batch translation and text-to-SQL.

Shapes in docstrings use one legend throughout the package:

    R  requests in a step        K  beams (the widest request's)    N  rows: beams that are computed
    V  vocabulary                T  tokens (time)                   C  candidates
    S  slots for requests        L  KV cells of a slot              E  EOS ids
    H  attention heads           D  size of a head                  M  model width
"""

import importlib
from typing import TYPE_CHECKING, Any

from beamkit.errors import BeamkitError
from beamkit.params import BeamParams, Constraints, DiverseGroups, FanOut, Sampling, VariableWidth
from beamkit.types import VERSION, Hypothesis, Request, Result

if TYPE_CHECKING:
    from beamkit.api.show import show
    from beamkit.api.sql import text_to_sql
    from beamkit.api.text import generate, summarize, translate
    from beamkit.engines.base import Engine
    from beamkit.engines.loader import load
    from beamkit.vllm_plugin import vllm_engine_args

__version__ = VERSION

__all__ = [
    "BeamParams",
    "BeamkitError",
    "Constraints",
    "DiverseGroups",
    "Engine",
    "FanOut",
    "Hypothesis",
    "Request",
    "Result",
    "Sampling",
    "VariableWidth",
    "generate",
    "load",
    "show",
    "summarize",
    "text_to_sql",
    "translate",
    "vllm_engine_args",
]

# Imported on first use, so that `import beamkit` loads neither torch nor vLLM.
_HOMES = {
    "Engine": "beamkit.engines.base",
    "generate": "beamkit.api.text",
    "load": "beamkit.engines.loader",
    "summarize": "beamkit.api.text",
    "show": "beamkit.api.show",
    "text_to_sql": "beamkit.api.sql",
    "translate": "beamkit.api.text",
    "vllm_engine_args": "beamkit.vllm_plugin",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'beamkit' has no attribute {name!r}")
    return getattr(importlib.import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
