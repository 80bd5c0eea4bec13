"""The system under test: LoadGen's queries, fed to one running batch as they arrive."""

import dataclasses
import itertools
import queue
from collections.abc import Iterator, Sequence
from typing import Any

from beamkit.engines.base import Engine
from beamkit.engines.loader import engine_name, start_engine
from beamkit.engines.options import EngineOptions
from beamkit.errors import ModelError, UsageError
from beamkit.models.info import ModelInfo
from beamkit.types import Request
from eval.mlperf.workload import NEW_TOKENS, PROMPT_TOKENS, SEARCH


def start_without_reuse(info: ModelInfo, options: EngineOptions) -> Engine:
    """The rules forbid reusing KV across queries, which vLLM does unless it is told not to."""
    options = dataclasses.replace(options, engine=engine_name(info, options))
    if options.vllm_args.get("enable_prefix_caching"):
        raise UsageError("The rules forbid enable_prefix_caching: it reuses KV across queries.")
    if options.engine == "vllm":
        context = min(PROMPT_TOKENS + NEW_TOKENS, info.context_length or 2**31)
        own = {"max_model_len": context, **options.vllm_args, "enable_prefix_caching": False}
        options = dataclasses.replace(options, vllm_args=own)
    return start_engine(info, options)


class System:
    """`issue` and `stop` may be called from any thread, while another iterates over `answers`.

    Each query is a request of its own, straight to the engine and with no `shared_tokens`: the
    same sample twice is searched twice, and no prompt's KV serves another.
    """

    def __init__(self, engine: Engine, prompts: Sequence[Sequence[int]]):
        longest, room = max(map(len, prompts)), engine.info.context_length
        if room is not None and longest + NEW_TOKENS > room:
            raise ModelError(
                f"The longest prompt and its summary need {longest + NEW_TOKENS} tokens, and "
                f"{engine.info.name} holds {room}. Use a model with a context of 2,048."
            )
        engine.check(SEARCH)
        self._engine, self._prompts = engine, prompts
        self._arrivals: queue.SimpleQueue[Sequence[Any] | None] = queue.SimpleQueue()
        self._open: dict[int, Any] = {}

    def issue(self, queries: Sequence[Any]) -> None:
        """Each query has the `index` of its sample."""
        self._arrivals.put(queries)

    def stop(self) -> None:
        self._arrivals.put(None)

    def _requests(self) -> Iterator[Request | None]:
        ids = itertools.count()
        while True:
            try:
                # The engine takes no step while this waits, so it waits only with nothing to do.
                queries = self._arrivals.get(block=not self._open)
            except queue.Empty:
                yield None
                continue
            if queries is None:
                return
            for query in queries:
                self._open[id := next(ids)] = query
                yield Request(id, self._prompts[query.index], SEARCH)

    def answers(self) -> Iterator[tuple[Any, list[int]]]:
        """Each query with its generated tokens, as they finish, until `stop`."""
        for result in self._engine.run(self._requests()):
            query = self._open.pop(result.id)
            if result.error is not None:
                raise ModelError(f"Sample {query.index} failed: {result.error}")
            yield query, result.hypotheses[0].token_ids
