"""GPT-2 and GPT-J."""

from typing import Any

import torch
from torch import Tensor

from beamkit.models.decoder import Block, Decoder, FeedForward, Rotation, SelfAttention
from beamkit.models.families.parts import drain
from beamkit.models.linear import Linear


def _transposed(conv: Any) -> Linear:
    """GPT-2 stores its projections as [in, out]."""
    return Linear(conv.weight.T, conv.bias)


def convert_gpt2(model: Any) -> Decoder:
    config, body, blocks = model.config, model.transformer, []
    head_size = config.n_embd // config.n_head
    for depth, layer in enumerate(drain(body.h), 1):
        scale = head_size**-0.5 if config.scale_attn_weights else 1.0
        scale /= depth if config.scale_attn_by_inverse_layer_idx else 1
        self_attn, mlp = layer.attn, layer.mlp
        attention = SelfAttention(
            _transposed(self_attn.c_attn), _transposed(self_attn.c_proj), scale
        )
        feed_forward = FeedForward(_transposed(mlp.c_fc), mlp.act, _transposed(mlp.c_proj))
        blocks.append(Block(layer.ln_1, attention, layer.ln_2, feed_forward))
    words, places = body.wte, body.wpe
    return Decoder(
        embed=lambda tokens, positions: words(tokens) + places(positions),
        blocks=blocks,
        final_norm=body.ln_f,
        head=Linear.fuse(model.lm_head),
        heads=config.n_head,
        kv_heads=config.n_head,
        head_size=head_size,
    )


def convert_gptj(model: Any) -> Decoder:
    config, body, blocks = model.config, model.transformer, []
    head_size = config.n_embd // config.n_head
    for layer in drain(body.h):
        self_attn, mlp = layer.attn, layer.mlp
        qkv = Linear.fuse(self_attn.q_proj, self_attn.k_proj, self_attn.v_proj)
        attention = SelfAttention(qkv, Linear.fuse(self_attn.out_proj), head_size**-0.5)
        feed_forward = FeedForward(Linear.fuse(mlp.fc_in), mlp.act, Linear.fuse(mlp.fc_out))
        blocks.append(Block(layer.ln_1, attention, layer.ln_1, feed_forward))
    words, turned = body.wte, config.rotary_dim or head_size
    frequencies = (1.0 / 10000 ** (torch.arange(0, turned, 2) / turned)).to(words.weight.device)

    def rotary(x: Tensor, positions: Tensor) -> Rotation:
        """Turns each pair of features (2i, 2i + 1) among the first `turned`."""
        angles = positions[:, None, None] * frequencies
        cos, sin = angles.cos().to(x.dtype), angles.sin().to(x.dtype)

        def rotate(qk: Tensor) -> Tensor:
            even, odd = qk[..., 0:turned:2], qk[..., 1:turned:2]
            pairs = torch.stack([even * cos - odd * sin, odd * cos + even * sin], -1)
            return torch.cat([pairs.flatten(-2), qk[..., turned:]], -1)

        return rotate

    return Decoder(
        embed=lambda tokens, positions: words(tokens),
        blocks=blocks,
        final_norm=body.ln_f,
        head=Linear.fuse(model.lm_head),
        heads=config.n_head,
        kv_heads=config.n_head,
        head_size=head_size,
        wiring="parallel",
        rotary=rotary,
    )
