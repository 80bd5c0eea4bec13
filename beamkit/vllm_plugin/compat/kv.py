"""What vLLM's KV cache groups hold."""

from typing import Any

from beamkit.errors import UnsupportedError

# By the name of its manager (from 0.35) or of its spec (before).
_PER_BEAM = ("FullAttention", "MLAAttention", "SlidingWindow", "ChunkedLocalAttention")
_SHARED = ("CrossAttention", "EncoderOnlyAttention")


def _kind(group: Any) -> str:
    if hasattr(group, "manager_cls"):
        return str(group.manager_cls.__name__.removesuffix("Manager"))
    spec = group.kv_cache_spec
    spec = next(iter(spec.kv_cache_specs.values())) if hasattr(spec, "kv_cache_specs") else spec
    return type(spec).__name__.removesuffix("Spec")


def self_attention_groups(config: Any) -> dict[int, int]:
    """The block size of each group, by its index, whose contents differ from beam to beam."""
    if config.needs_kv_cache_zeroing:
        raise UnsupportedError("beamkit's vLLM plugin does not support a mixed-precision KV cache.")
    sizes = {}
    for index, group in enumerate(config.kv_cache_groups):
        if (kind := _kind(group)) in _PER_BEAM:
            sizes[index] = getattr(group, "block_size", None) or group.kv_cache_spec.block_size
        elif kind not in _SHARED:
            raise UnsupportedError(f"beamkit's vLLM plugin does not support {kind} KV caches.")
    return sizes
