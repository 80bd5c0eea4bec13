"""Finding a language model's massive activations (Sun et al. 2024), which int8 must not round.

At a text's first token, a few inputs of a few feed-forward outputs are thousands of times the rest.
They multiply the rounding of their weights as much, and every later token attends to that one.
"""

from copy import copy
from dataclasses import replace

import torch
from torch import Tensor

from beamkit.backends.host_memory import page_out
from beamkit.models.decoder import Block, Decoder, Projected, Visibility
from beamkit.models.projection import Projection

_MASSIVE, _MOST_INPUTS = 100, 8


class _Alone:
    """Attention for a token that has only itself to see."""

    def attend(self, layer: int, part: Visibility, projected: Projected) -> Tensor:
        q, _, v = projected.split()
        return v.repeat_interleave(q.shape[1] // v.shape[1], 1)

    def attend_source(self, layer: int, q: Tensor, scale: float) -> Tensor:
        raise AssertionError("A decoder-only model has no source.")


def _watched(block: Block) -> Block:
    down = block.feed_forward.down
    assert isinstance(down, Projection)

    def watch(x: Tensor) -> Tensor:
        largest = x[0].abs().topk(min(_MOST_INPUTS, x.shape[1]))
        down.massive_inputs = sorted(largest.indices[largest.values > _MASSIVE].tolist())
        out = down(x)
        for part in (block.attention.qkv, block.attention.out, block.feed_forward.up, down):
            assert isinstance(part, Projection)
            for weight in part.weights:
                page_out(weight)
        return out

    # A copy, since an activation that has been used holds a function, which cannot be stored.
    activation = copy(block.feed_forward.activation)
    return replace(
        block, feed_forward=replace(block.feed_forward, activation=activation, down=watch)
    )


def mark_massive_inputs(unpacked: Decoder, first_token: int) -> None:
    watched = replace(unpacked, blocks=list(map(_watched, unpacked.blocks)))
    watched.hidden(torch.tensor([first_token]), torch.tensor([0]), _Alone())
