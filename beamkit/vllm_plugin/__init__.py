"""Beam search inside vLLM's own loop. docs/vllm.md describes the design and lists the hooks."""

import importlib.util
from typing import Any

from beamkit.engines.vllm.setup import PoolSizes, engine_args


def register() -> None:
    """vLLM's `general_plugins` entry point. It changes nothing for an engine without our args."""
    from beamkit.vllm_plugin.compat import version

    if version.is_supported():
        from beamkit.vllm_plugin import bart, offline, server
        from beamkit.vllm_plugin.compat import graphs

        graphs.install()
        bart.install()
        offline.install()
        server.install()


def vllm_engine_args(
    *,
    state_slots: int | None = None,
    state_width: int | None = None,
    transition_slots: int | None = None,
) -> dict[str, Any]:
    """Keyword arguments for `vllm.LLM` or `AsyncEngineArgs` that move beam search into the engine.

    The options size the worker's preallocated state; by default it follows vLLM's own limits.
    """
    arguments = engine_args(PoolSizes(state_slots, state_width, transition_slots))
    if importlib.util.find_spec("vllm") is not None:
        from beamkit.vllm_plugin.compat import version

        version.check()
        register()  # VLLM_PLUGINS may have kept vLLM from calling it
    return arguments
