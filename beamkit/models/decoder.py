"""One transformer that covers every supported family's decoder and encoder.

It works on a flat list of tokens, each with its own position, and leaves attention to the caller.
So the same pass reads a batch of ragged prompts, or takes a step for beams of any age.
"""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple, Protocol

import torch
from torch import Tensor

from beamkit.models.layers import Embedding, Layer
from beamkit.search.timing import Timer, untimed

Rotation = Layer


class Heads(NamedTuple):
    """The shape of one layer's attention."""

    query_count: int
    kv_count: int
    size: int
    soft_cap: float | None = None  # the bound that tanh puts on its scores


class Visibility(Protocol):
    """Which earlier tokens a layer sees, and with what bias. `SelfAttention` has the meanings."""

    @property
    def window(self) -> int | None: ...

    @property
    def distance_bias(self) -> Tensor | None: ...

    @property
    def mask_key(self) -> Hashable: ...


@dataclass(frozen=True)
class SelfAttention:
    qkv: Layer
    out: Layer
    scale: float
    q_norm: Layer | None = None
    k_norm: Layer | None = None
    window: int | None = None  # how many positions a token sees, its own included
    distance_bias: Tensor | None = None  # [distances, H]; the last row serves all greater ones

    @property
    def mask_key(self) -> Hashable:
        """Equal for layers that see the same cells with the same bias."""
        return id(self.distance_bias), self.window


@dataclass(frozen=True)
class CrossAttention:
    norm: Layer
    q: Layer
    kv: Layer
    out: Layer
    scale: float


@dataclass(frozen=True)
class FeedForward:
    up: Layer  # if gated: the gate, then the value
    activation: Layer
    down: Layer
    gated: bool = False

    def __call__(self, x: Tensor) -> Tensor:
        if not self.gated:
            return self.down(self.activation(self.up(x)))
        gate, value = self.up(x).chunk(2, -1)
        return self.down(self.activation(gate) * value)


@dataclass(frozen=True)
class Block:
    attention_norm: Layer
    attention: SelfAttention
    feed_forward_norm: Layer
    feed_forward: FeedForward
    cross: CrossAttention | None = None


class Attention(Protocol):
    """Where keys and values are kept. q is [N, H, D], already scaled; k and v [N, KV heads, D]."""

    def attend(self, layer: int, part: Visibility, q: Tensor, k: Tensor, v: Tensor) -> Tensor: ...

    def attend_source(self, layer: int, q: Tensor) -> Tensor: ...


@dataclass(frozen=True, kw_only=True)
class Stack:
    """From tokens to hidden states."""

    embed: Embedding
    blocks: list[Block]
    final_norm: Layer | None
    heads: int
    kv_heads: int
    head_size: int
    # Where a block normalises: before each part, after it, or once for parts run side by side.
    wiring: Literal["pre", "post", "parallel"] = "pre"
    rotary: Callable[[Tensor, Tensor], Rotation] | None = None  # of hidden states and positions
    output_scale: float = 1.0
    timer: Timer = untimed

    def hidden(self, tokens: Tensor, positions: Tensor, attention: Attention) -> Tensor:
        """[N, M] for `tokens` [N] at `positions` [N]."""
        x, _ = self._through(len(self.blocks), tokens, positions, attention)
        if self.final_norm is not None:
            x = self.final_norm(x)
        return x if self.output_scale == 1 else x * self.output_scale

    def read(self, tokens: Tensor, positions: Tensor, attention: Attention) -> None:
        """Hand `attention` these tokens' keys and values, and compute nothing beyond them."""
        last = len(self.blocks) - 1
        x, rotate = self._through(last, tokens, positions, attention)
        x = x if self.wiring == "post" else self.blocks[last].attention_norm(x)
        part = self.blocks[last].attention
        q, k, v = self._project(part, x, rotate)
        attention.attend(last, part, q[:0], k, v)

    def _through(
        self, depth: int, tokens: Tensor, positions: Tensor, attention: Attention
    ) -> tuple[Tensor, Rotation | None]:
        x = self.embed(tokens, positions)
        rotate = self.rotary(x, positions) if self.rotary else None
        for layer in range(depth):
            x = self._block(layer, x, rotate, attention)
        return x, rotate

    def _project(
        self, part: SelfAttention, x: Tensor, rotate: Rotation | None
    ) -> tuple[Tensor, Tensor, Tensor]:
        qkv = part.qkv(x).unflatten(1, (-1, self.head_size))
        qk, v = qkv[:, : -self.kv_heads], qkv[:, -self.kv_heads :]
        if part.q_norm and part.k_norm:
            qk = torch.cat([part.q_norm(qk[:, : self.heads]), part.k_norm(qk[:, self.heads :])], 1)
        if rotate:
            qk = rotate(qk)
        q, k = qk[:, : self.heads], qk[:, self.heads :]
        return q if part.scale == 1 else q * part.scale, k, v

    def _block(
        self, layer: int, x: Tensor, rotate: Rotation | None, attention: Attention
    ) -> Tensor:
        block = self.blocks[layer]
        part, cross = block.attention, block.cross

        def attend(x: Tensor) -> Tensor:
            q, k, v = self._project(part, x, rotate)
            with self.timer("attention"):
                mixed = attention.attend(layer, part, q, k, v)
            return part.out(mixed.flatten(1))

        def attend_source(x: Tensor) -> Tensor:
            assert cross is not None
            q = cross.q(x).unflatten(1, (-1, self.head_size))
            with self.timer("attention"):
                mixed = attention.attend_source(layer, q if cross.scale == 1 else q * cross.scale)
            return cross.out(mixed.flatten(1))

        if self.wiring == "parallel":
            normed = block.attention_norm(x)
            return attend(normed) + block.feed_forward(normed) + x
        x = self._residual(x, block.attention_norm, attend)
        if cross is not None:
            x = self._residual(x, cross.norm, attend_source)
        return self._residual(x, block.feed_forward_norm, block.feed_forward)

    def _residual(self, x: Tensor, norm: Layer, sublayer: Layer) -> Tensor:
        return norm(x + sublayer(x)) if self.wiring == "post" else x + sublayer(norm(x))


@dataclass(frozen=True, kw_only=True)
class Decoder(Stack):
    head: Layer
    encoder: Stack | None = None
    kv_dtype: torch.dtype | None = None  # if keys and values are stored in a narrower type

    is_replayable = True

    @property
    def attentions(self) -> list[Heads]:
        return [Heads(self.heads, self.kv_heads, self.head_size)] * len(self.blocks)

    @property
    def width(self) -> int:
        return self.embed.words.shape[1]

    @property
    def encoders(self) -> list[Stack]:
        return [self.encoder] if self.encoder else []

    def timed(self, timer: Timer) -> "Decoder":
        return replace(self, timer=timer)

    def source_kv(self, layer: int, encodings: Tensor) -> Tensor:
        """[T, 2, KV heads, D]: what that layer's cross-attention reads of `encodings` [T, M]."""
        cross = self.blocks[layer].cross
        assert cross is not None
        return cross.kv(encodings).unflatten(1, (2, self.kv_heads, -1))
