"""BART's layers on vLLM's tensor-parallel projections and paged attention."""

from collections.abc import Callable
from typing import Any

from torch import Tensor, nn
from transformers.activations import ACT2FN
from vllm.distributed import get_tensor_model_parallel_world_size
from vllm.model_executor.layers.attention import Attention, CrossAttention
from vllm.model_executor.layers.linear import (
    ColumnParallelLinear,
    MergedColumnParallelLinear,
    RowParallelLinear,
)

from beamkit.kernels.prompts import Texts, is_flash, prompt_attention


def _projection(kind: Any, inputs: int, outputs: Any, config: Any, name: str) -> Any:
    return kind(
        inputs, outputs, bias=True, quant_config=config.quant_config, prefix=name, return_bias=False
    )


class _Heads(nn.Module):
    def __init__(self, config: Any, heads: int, prefix: str):
        super().__init__()
        self.width = config.model_config.hf_config.d_model
        self.heads = heads // get_tensor_model_parallel_world_size()
        self.head_size = self.width // heads
        self.out_proj = _projection(
            RowParallelLinear, self.width, self.width, config, f"{prefix}.out_proj"
        )

    def _fused(self, parts: int, config: Any, name: str) -> Any:
        return _projection(
            MergedColumnParallelLinear, self.width, [self.width] * parts, config, name
        )

    def _paged(self, kind: Any, config: Any, prefix: str) -> Any:
        return kind(
            self.heads,
            self.head_size,
            self.head_size**-0.5,
            cache_config=config.cache_config,
            quant_config=config.quant_config,
            prefix=f"{prefix}.attn",
        )


class EncoderAttention(_Heads):
    """Within each of several sources, laid end to end. It is one launch, and keeps no KV."""

    def __init__(self, config: Any, heads: int, prefix: str):
        super().__init__(config, heads, prefix)
        self.qkv_proj = self._fused(3, config, f"{prefix}.qkv_proj")

    def forward(self, x: Tensor, by_source: Texts) -> Tensor:
        q, k, v = self.qkv_proj(x).unflatten(1, (3, self.heads, -1)).unbind(1)
        flash = is_flash(q.device, q.dtype, self.head_size)
        attend = prompt_attention if flash else prompt_attention.reference
        mixed = attend(q, k, v, by_source, self.head_size**-0.5, False)
        return self.out_proj(mixed.flatten(1))


class DecoderAttention(_Heads):
    def __init__(self, config: Any, heads: int, prefix: str):
        super().__init__(config, heads, prefix)
        self.qkv_proj = self._fused(3, config, f"{prefix}.qkv_proj")
        self.attn = self._paged(Attention, config, prefix)

    def forward(self, x: Tensor, by_source: None) -> Tensor:
        return self.out_proj(self.attn(*self.qkv_proj(x).chunk(3, -1)))


class SourceAttention(_Heads):
    """`sources` holds only those encoded in this step; the rest are in the shared KV blocks."""

    def __init__(self, config: Any, heads: int, prefix: str):
        super().__init__(config, heads, prefix)
        self.q_proj = _projection(
            ColumnParallelLinear, self.width, self.width, config, f"{prefix}.q_proj"
        )
        self.kv_proj = self._fused(2, config, f"{prefix}.kv_proj")
        self.attn = self._paged(CrossAttention, config, prefix)

    def forward(self, x: Tensor, sources: Tensor | None) -> Tensor:
        keys, values = (None, None) if sources is None else self.kv_proj(sources).chunk(2, -1)
        return self.out_proj(self.attn(self.q_proj(x), keys, values))


class Layer(nn.Module):
    """Its parts are named as in the checkpoints. mBART normalises before each, BART after."""

    def __init__(self, config: Any, side: str, prefix: str):
        super().__init__()
        sizes = config.model_config.hf_config
        heads, inner = getattr(sizes, f"{side}_attention_heads"), getattr(sizes, f"{side}_ffn_dim")
        self.pre_norm, self.decodes = sizes.model_type == "mbart", side == "decoder"
        attention = DecoderAttention if self.decodes else EncoderAttention
        self.self_attn = attention(config, heads, f"{prefix}.self_attn")
        self.self_attn_layer_norm = nn.LayerNorm(sizes.d_model)
        if self.decodes:
            self.encoder_attn = SourceAttention(config, heads, f"{prefix}.encoder_attn")
            self.encoder_attn_layer_norm = nn.LayerNorm(sizes.d_model)
        self.fc1 = _projection(ColumnParallelLinear, sizes.d_model, inner, config, f"{prefix}.fc1")
        self.activation = ACT2FN[sizes.activation_function]
        self.fc2 = _projection(RowParallelLinear, inner, sizes.d_model, config, f"{prefix}.fc2")
        self.final_layer_norm = nn.LayerNorm(sizes.d_model)

    def _residual(self, x: Tensor, norm: nn.Module, part: Callable[[Tensor], Tensor]) -> Tensor:
        return x + part(norm(x)) if self.pre_norm else norm(x + part(x))

    def forward(self, x: Tensor, by_source: Texts | None, sources: Tensor | None) -> Tensor:
        x = self._residual(x, self.self_attn_layer_norm, lambda x: self.self_attn(x, by_source))
        if self.decodes:
            norm = self.encoder_attn_layer_norm
            x = self._residual(x, norm, lambda x: self.encoder_attn(x, sources))
        return self._residual(
            x, self.final_layer_norm, lambda x: self.fc2(self.activation(self.fc1(x)))
        )
