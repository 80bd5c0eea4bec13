"""Llama, Qwen2 and Qwen3."""

from typing import Any

from beamkit.models.decoder import Block, Decoder, FeedForward, SelfAttention
from beamkit.models.families.parts import activation, drain, rms_norm
from beamkit.models.layers import Embedding, RotaryHalves
from beamkit.models.projection import Projection


def _block(layer: Any, config: Any) -> Block:
    self_attn, mlp = layer.self_attn, layer.mlp
    normed = hasattr(self_attn, "q_norm")
    attention = SelfAttention(
        Projection.of(self_attn.q_proj, self_attn.k_proj, self_attn.v_proj),
        Projection.of(self_attn.o_proj),
        self_attn.scaling,
        q_norm=rms_norm(self_attn.q_norm) if normed else None,
        k_norm=rms_norm(self_attn.k_norm) if normed else None,
        window=getattr(self_attn, "sliding_window", None),
    )
    up, down = Projection.of(mlp.gate_proj, mlp.up_proj), Projection.of(mlp.down_proj)
    feed_forward = FeedForward(up, activation(config.hidden_act, mlp.act_fn), down, gated=True)
    norms = rms_norm(layer.input_layernorm), rms_norm(layer.post_attention_layernorm)
    return Block(norms[0], attention, norms[1], feed_forward)


def convert(model: Any) -> Decoder:
    config, body = model.config, model.model
    words, angles = body.embed_tokens.weight, body.rotary_emb
    return Decoder(
        embed=Embedding(words, words.dtype),
        head_size=body.layers[0].self_attn.head_dim,
        blocks=[_block(layer, config) for layer in drain(body.layers)],
        final_norm=rms_norm(body.norm),
        head=Projection.of(model.lm_head),
        heads=config.num_attention_heads,
        kv_heads=config.num_key_value_heads,
        rotary=RotaryHalves(angles.inv_freq, float(angles.attention_scaling)),
    )
