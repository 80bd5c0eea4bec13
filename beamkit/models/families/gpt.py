"""GPT-2 and GPT-J."""

from typing import Any

import torch

from beamkit.models.decoder import Block, Decoder, FeedForward, SelfAttention
from beamkit.models.families.parts import activation, drain, layer_norm
from beamkit.models.layers import Embedding, RotaryNeighbours
from beamkit.models.projection import Projection


def _transposed(conv: Any) -> Projection:
    """GPT-2 stores its projections as [in, out]."""
    return Projection([conv.weight.T], conv.bias)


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
        between = activation(config.activation_function, mlp.act)
        feed_forward = FeedForward(_transposed(mlp.c_fc), between, _transposed(mlp.c_proj))
        blocks.append(
            Block(layer_norm(layer.ln_1), attention, layer_norm(layer.ln_2), feed_forward)
        )
    return Decoder(
        embed=Embedding(body.wte.weight, body.wte.weight.dtype, places=body.wpe.weight),
        blocks=blocks,
        final_norm=layer_norm(body.ln_f),
        head=Projection.of(model.lm_head),
        heads=config.n_head,
        kv_heads=config.n_head,
        head_size=head_size,
    )


def convert_gptj(model: Any) -> Decoder:
    config, body, blocks = model.config, model.transformer, []
    head_size = config.n_embd // config.n_head
    for layer in drain(body.h):
        self_attn, mlp, norm = layer.attn, layer.mlp, layer_norm(layer.ln_1)
        qkv = Projection.of(self_attn.q_proj, self_attn.k_proj, self_attn.v_proj)
        attention = SelfAttention(qkv, Projection.of(self_attn.out_proj), head_size**-0.5)
        between = activation(config.activation_function, mlp.act)
        feed_forward = FeedForward(Projection.of(mlp.fc_in), between, Projection.of(mlp.fc_out))
        blocks.append(Block(norm, attention, norm, feed_forward))
    words, turned = body.wte.weight, config.rotary_dim or head_size
    frequencies = (1.0 / 10000 ** (torch.arange(0, turned, 2) / turned)).to(words.device)
    return Decoder(
        embed=Embedding(words, words.dtype),
        blocks=blocks,
        final_norm=layer_norm(body.ln_f),
        head=Projection.of(model.lm_head),
        heads=config.n_head,
        kv_heads=config.n_head,
        head_size=head_size,
        wiring="parallel",
        rotary=RotaryNeighbours(frequencies),
    )
