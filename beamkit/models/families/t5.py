"""T5, Flan-T5, mT5 and UMT5."""

from typing import Any

from torch import Tensor

from beamkit.models.decoder import Block, CrossAttention, Decoder, FeedForward, SelfAttention
from beamkit.models.families.parts import drain, packed_encoder
from beamkit.models.linear import Linear


def _distance_bias(attention: Any) -> Tensor:
    """[distances, H]: the bias of key 0 for each query, up to where the buckets stop changing."""
    distances = attention.relative_attention_max_distance + 1
    return attention.compute_bias(distances, 1)[0, :, :, 0].T.contiguous()


def _feed_forward(dense: Any) -> FeedForward:
    gated = hasattr(dense, "wi_0")
    up = Linear.fuse(dense.wi_0, dense.wi_1) if gated else Linear.fuse(dense.wi)
    return FeedForward(up, dense.act, Linear.fuse(dense.wo), gated)


def convert(model: Any) -> Decoder:
    config, blocks, bias = model.config, [], None
    for block in drain(model.decoder.block):
        first, second, third = block.layer
        self_attn, cross = first.SelfAttention, second.EncDecAttention
        if self_attn.has_relative_attention_bias:  # the first layer's serves all, except in UMT5
            bias = _distance_bias(self_attn)
        qkv, kv = Linear.fuse(self_attn.q, self_attn.k, self_attn.v), Linear.fuse(cross.k, cross.v)
        blocks.append(
            Block(
                first.layer_norm,
                SelfAttention(qkv, Linear.fuse(self_attn.o), 1.0, distance_bias=bias),
                third.layer_norm,
                _feed_forward(third.DenseReluDense),
                CrossAttention(
                    second.layer_norm, Linear.fuse(cross.q), kv, Linear.fuse(cross.o), 1
                ),
            )
        )
    # Older releases of transformers scale UMT5's output whenever its embeddings are tied.
    tied_umt5 = config.model_type == "umt5" and config.tie_word_embeddings
    scaled = config.model_type != "mt5" and getattr(config, "scale_decoder_outputs", tied_umt5)
    embedding = model.decoder.embed_tokens
    return Decoder(
        embed=lambda tokens, positions: embedding(tokens),
        blocks=blocks,
        final_norm=model.decoder.final_layer_norm,
        head=Linear.fuse(model.lm_head),
        heads=config.num_heads,
        kv_heads=config.num_heads,
        head_size=config.d_kv,
        output_scale=config.d_model**-0.5 if scaled else 1.0,
        encoder=packed_encoder(model.encoder),
    )
