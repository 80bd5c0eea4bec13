"""Having vLLM capture CUDA graphs up to its largest batch.

Left alone it stops at 512 rows, though it schedules 1,024 on a large GPU. Beams fill every row.
"""

from typing import Any

from vllm.config import VllmConfig

from beamkit.engines.vllm.setup import uses_plugin
from beamkit.vllm_plugin.compat import frontend

_STOCK_MOST_ROWS = 512
_DECODE_LIMIT = "max_decode_cudagraph_capture_requests"  # from 0.34, which deprecates the next
_SHARED_LIMIT = "max_cudagraph_capture_size"
_LISTS = "cudagraph_capture_sizes", "decode_cudagraph_capture_request_sizes"


def _cover_every_row(config: Any) -> None:
    compilation, rows = config.compilation_config, config.scheduler_config.max_num_seqs
    settings = _DECODE_LIMIT, _SHARED_LIMIT, *_LISTS
    if rows > _STOCK_MOST_ROWS and all(getattr(compilation, n, None) is None for n in settings):
        if hasattr(compilation, _DECODE_LIMIT):
            setattr(compilation, _DECODE_LIMIT, rows)
        else:  # it would be rounded down to its sizes, which are multiples of 16
            setattr(compilation, _SHARED_LIMIT, rows + -rows % 16)


def install() -> None:
    def widened(stock: Any) -> Any:
        def set_sizes(config: Any) -> Any:
            if (
                uses_plugin(config)
                and config.model_config
                and not config.model_config.enforce_eager
            ):
                _cover_every_row(config)
            return stock(config)

        return set_sizes

    frontend.wrap(VllmConfig, "_set_cudagraph_sizes", widened)
