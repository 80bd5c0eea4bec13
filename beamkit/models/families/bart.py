"""BART, mBART, Marian and M2M100 (which includes NLLB)."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from beamkit.models.decoder import Block, CrossAttention, Decoder, FeedForward, SelfAttention
from beamkit.models.families.parts import drain, packed_encoder
from beamkit.models.linear import Linear


def _embedding(decoder: Any, family: str) -> Callable[[Tensor, Tensor], Tensor]:
    words, places = decoder.embed_tokens, decoder.embed_positions
    # The others' embedding modules apply the scale themselves.
    scale = decoder.embed_scale if family == "marian" else 1.0
    norm = getattr(decoder, "layernorm_embedding", None)

    def embed(tokens: Tensor, positions: Tensor) -> Tensor:
        if family == "m2m_100":  # counts from the padding id, and gives padding no position
            padding = places.padding_idx
            place = places.weights[torch.where(tokens == padding, padding, positions + padding + 1)]
        else:
            place = places.weight[positions + getattr(places, "offset", 0)]
        x = words(tokens) * scale
        x = x + place.to(x.dtype)
        return x if norm is None else norm(x)

    return embed


def _block(layer: Any) -> Block:
    self_attn, cross = layer.self_attn, layer.encoder_attn
    qkv = Linear.fuse(self_attn.q_proj, self_attn.k_proj, self_attn.v_proj)
    return Block(
        layer.self_attn_layer_norm,
        SelfAttention(qkv, Linear.fuse(self_attn.out_proj), self_attn.scaling),
        layer.final_layer_norm,
        FeedForward(Linear.fuse(layer.fc1), layer.activation_fn, Linear.fuse(layer.fc2)),
        CrossAttention(
            layer.encoder_attn_layer_norm,
            Linear.fuse(cross.q_proj),
            Linear.fuse(cross.k_proj, cross.v_proj),
            Linear.fuse(cross.out_proj),
            cross.scaling,
        ),
    )


def convert(model: Any) -> Decoder:
    config, decoder = model.config, model.model.decoder
    heads, bias = config.decoder_attention_heads, getattr(model, "final_logits_bias", None)
    pre_norm = config.model_type in ("mbart", "m2m_100")
    return Decoder(
        embed=_embedding(decoder, config.model_type),
        blocks=[_block(layer) for layer in drain(decoder.layers)],
        final_norm=decoder.layer_norm if pre_norm else None,
        head=Linear(model.lm_head.weight, None if bias is None else bias[0]),
        heads=heads,
        kv_heads=heads,
        head_size=config.d_model // heads,
        wiring="pre" if pre_norm else "post",
        encoder=packed_encoder(model.model.encoder),
    )
