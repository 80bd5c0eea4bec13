"""Llama, Qwen2 and Qwen3."""

from typing import Any

import torch
from torch import Tensor

from beamkit.models.decoder import Block, Decoder, FeedForward, Rotation, SelfAttention
from beamkit.models.families.parts import drain
from beamkit.models.linear import Linear


def _block(layer: Any) -> Block:
    self_attn, mlp = layer.self_attn, layer.mlp
    attention = SelfAttention(
        Linear.fuse(self_attn.q_proj, self_attn.k_proj, self_attn.v_proj),
        Linear.fuse(self_attn.o_proj),
        self_attn.scaling,
        q_norm=getattr(self_attn, "q_norm", None),
        k_norm=getattr(self_attn, "k_norm", None),
        window=getattr(self_attn, "sliding_window", None),
    )
    up = Linear.fuse(mlp.gate_proj, mlp.up_proj)
    feed_forward = FeedForward(up, mlp.act_fn, Linear.fuse(mlp.down_proj), gated=True)
    return Block(layer.input_layernorm, attention, layer.post_attention_layernorm, feed_forward)


def convert(model: Any) -> Decoder:
    config, body = model.config, model.model
    embedding, angles = body.embed_tokens, body.rotary_emb
    head_size = body.layers[0].self_attn.head_dim
    half = head_size // 2

    def rotary(x: Tensor, positions: Tensor) -> Rotation:
        """Turns each pair of features (i, i + D / 2)."""
        cos, sin = (part[0, :, None] for part in angles(x, positions[None]))
        sin = torch.cat([-sin[..., :half], sin[..., half:]], -1)
        return lambda qk: torch.addcmul(qk * cos, qk.roll(half, -1), sin)

    return Decoder(
        embed=lambda tokens, positions: embedding(tokens),
        blocks=[_block(layer) for layer in drain(body.layers)],
        final_norm=body.norm,
        head=Linear.fuse(model.lm_head),
        heads=config.num_attention_heads,
        kv_heads=config.num_key_value_heads,
        head_size=head_size,
        rotary=rotary,
    )
