"""T5, Flan-T5, mT5 and UMT5."""

from typing import Any

import torch
from torch import Tensor

from beamkit.models.decoder import (
    Block,
    CrossAttention,
    Decoder,
    FeedForward,
    SelfAttention,
    Stack,
)
from beamkit.models.families.parts import activation, drain, rms_norm
from beamkit.models.layers import Embedding
from beamkit.models.projection import Projection


def _distance_bias(attention: Any) -> Tensor:
    """[distances, H], up to where the buckets stop changing.

    A decoder's counts back from the query. An encoder's runs from the farthest key before it to the
    farthest after.
    """
    distances = attention.relative_attention_max_distance + 1
    behind: Tensor = attention.compute_bias(distances, 1)[0, :, :, 0].T
    if attention.is_decoder:
        return behind.contiguous()
    return torch.cat([behind.flip(0), attention.compute_bias(1, distances)[0, :, 0, 1:].T])


def _feed_forward(dense: Any, config: Any) -> FeedForward:
    gated = hasattr(dense, "wi_0")
    up = Projection.of(dense.wi_0, dense.wi_1) if gated else Projection.of(dense.wi)
    return FeedForward(
        up, activation(config.dense_act_fn, dense.act), Projection.of(dense.wo), gated
    )


def _cross_attention(layer: Any) -> CrossAttention:
    cross = layer.EncDecAttention
    q, kv, out = Projection.of(cross.q), Projection.of(cross.k, cross.v), Projection.of(cross.o)
    return CrossAttention(rms_norm(layer.layer_norm), q, kv, out, 1.0)


def _stack(side: Any, config: Any) -> Stack:
    blocks, bias = [], None
    for block in drain(side.block):
        first, *between, last = block.layer
        self_attn = first.SelfAttention
        if self_attn.has_relative_attention_bias:  # the first layer's serves all, except in UMT5
            bias = _distance_bias(self_attn)
        qkv = Projection.of(self_attn.q, self_attn.k, self_attn.v)
        blocks.append(
            Block(
                rms_norm(first.layer_norm),
                SelfAttention(qkv, Projection.of(self_attn.o), 1.0, distance_bias=bias),
                rms_norm(last.layer_norm),
                _feed_forward(last.DenseReluDense, config),
                *map(_cross_attention, between),
            )
        )
    words = side.embed_tokens.weight
    return Stack(
        embed=Embedding(words, words.dtype),
        blocks=blocks,
        final_norm=rms_norm(side.final_layer_norm),
        heads=config.num_heads,
        kv_heads=config.num_heads,
        head_size=config.d_kv,
    )


def convert(model: Any) -> Decoder:
    config = model.config
    # Older releases of transformers scale UMT5's output whenever its embeddings are tied.
    tied_umt5 = config.model_type == "umt5" and config.tie_word_embeddings
    scaled = config.model_type != "mt5" and getattr(config, "scale_decoder_outputs", tied_umt5)
    decoder = vars(_stack(model.decoder, config))
    decoder["output_scale"] = config.d_model**-0.5 if scaled else 1.0
    return Decoder(
        **decoder,
        head=Projection.of(model.lm_head),
        encoder=_stack(model.encoder, config),
    )
