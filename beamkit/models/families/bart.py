"""BART, mBART, Marian and M2M100 (which includes NLLB)."""

from typing import Any

from beamkit.models.decoder import (
    Block,
    CrossAttention,
    Decoder,
    FeedForward,
    SelfAttention,
    Stack,
)
from beamkit.models.families.parts import activation, drain, layer_norm
from beamkit.models.layers import Embedding
from beamkit.models.projection import Projection


def _embedding(side: Any, family: str) -> Embedding:
    words, places = side.embed_tokens, side.embed_positions
    padding = places.padding_idx if family == "m2m_100" else None
    norm = getattr(side, "layernorm_embedding", None)
    return Embedding(
        words.weight,
        words.weight.dtype,
        scale=(side if family == "marian" else words).embed_scale,
        places=places.weight if padding is None else places.weights,
        first_place=getattr(places, "offset", 0) if padding is None else padding + 1,
        padding=padding,
        norm=norm and layer_norm(norm),
    )


def _cross_attention(layer: Any) -> CrossAttention:
    cross = layer.encoder_attn
    return CrossAttention(
        layer_norm(layer.encoder_attn_layer_norm),
        Projection.of(cross.q_proj),
        Projection.of(cross.k_proj, cross.v_proj),
        Projection.of(cross.out_proj),
        cross.scaling,
    )


def _block(layer: Any, config: Any) -> Block:
    self_attn = layer.self_attn
    qkv = Projection.of(self_attn.q_proj, self_attn.k_proj, self_attn.v_proj)
    between = activation(config.activation_function, layer.activation_fn)
    return Block(
        layer_norm(layer.self_attn_layer_norm),
        SelfAttention(qkv, Projection.of(self_attn.out_proj), self_attn.scaling),
        layer_norm(layer.final_layer_norm),
        FeedForward(Projection.of(layer.fc1), between, Projection.of(layer.fc2)),
        _cross_attention(layer) if hasattr(layer, "encoder_attn") else None,
    )


def _stack(side: Any, config: Any, heads: int) -> Stack:
    pre_norm = config.model_type in ("mbart", "m2m_100")
    return Stack(
        embed=_embedding(side, config.model_type),
        blocks=[_block(layer, config) for layer in drain(side.layers)],
        final_norm=layer_norm(side.layer_norm) if pre_norm else None,
        heads=heads,
        kv_heads=heads,
        head_size=config.d_model // heads,
        wiring="pre" if pre_norm else "post",
    )


def convert(model: Any) -> Decoder:
    config, bias = model.config, getattr(model, "final_logits_bias", None)
    return Decoder(
        **vars(_stack(model.model.decoder, config, config.decoder_attention_heads)),
        head=Projection([model.lm_head.weight], None if bias is None else bias[0]),
        encoder=_stack(model.model.encoder, config, config.encoder_attention_heads),
    )
