"""Attention over the storage of kv.py: for a step of beams, and for reading prompts."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Generic, NamedTuple, TypeVar

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

from beamkit.kernels.attention import beam_attention, biased_scores
from beamkit.kernels.cells import write_cells
from beamkit.models.decoder import SelfAttention
from beamkit.models.kv import CellStore, SharedPrefix
from beamkit.search.tables import upload

Array = TypeVar("Array")


class StepInputs(NamedTuple, Generic[Array]):
    """All that a step's forward pass reads, apart from weights and KV."""

    rows: Array  # [5, N]: token, position, slot, beam, and the cell for its key and value
    visible: Array  # [S, K, L]
    distance: Array  # [S, L]: back from the request's newest token
    position: Array  # [S]
    in_source: Array  # [S, source tokens]


def _additive(visible: Tensor, like: Tensor) -> Tensor:
    return like.new_zeros(visible.shape).masked_fill_(~visible, -torch.inf)


class BeamAttention:
    """A request's beams, and the query heads that share a KV head, are rows of one query.

    Each stored key is therefore read once for each request, not once for each beam.
    """

    def __init__(
        self,
        inputs: StepInputs[Tensor],
        own: CellStore,
        source: CellStore,
        prefixes: Mapping[SharedPrefix, Sequence[int]],
    ):
        """`prefixes` gives the rows behind each."""
        self._own, self._source = own.layers, source.layers
        self._like = own.layers[0]
        device = self._like.device
        self._slots, self._beams, self._cells = inputs.visible.shape
        self._slot, self._beam, self._cell = inputs.rows[2:]
        self._visible, self._distance = inputs.visible, inputs.distance
        self._position = inputs.position[:, None]
        ends = torch.arange(1, self._cells + 1, device=device)
        self._used = (inputs.visible.any(1) * ends).amax(1)
        self._biases: dict[Hashable, Tensor] = {}

        self._source_bias = _additive(inputs.in_source[:, None, None], self._like)
        self._source_used = inputs.in_source.sum(1)
        self._prefixes = [
            (prefix, upload(np.array(rows), device)) for prefix, rows in prefixes.items()
        ]

    def _spread(self, q: Tensor) -> Tensor:
        """[N, H, D] to [S, KV heads, K * H / KV heads, D]."""
        q = q.unflatten(1, (self._like.shape[2], -1))
        spread = q.new_zeros(self._slots, q.shape[1], self._beams, *q.shape[2:])
        spread[self._slot, :, self._beam] = q
        return spread.flatten(2, 3)

    def _collect(self, out: Tensor) -> Tensor:
        return out.unflatten(2, (self._beams, -1))[self._slot, :, self._beam].flatten(1, 2)

    def _bias(self, own: SelfAttention) -> Tensor:
        """[S, 1 or H, K, L]. Layers that agree share one."""
        if own.sight not in self._biases:
            seen, table = self._visible, own.distance_bias
            if own.window is not None:
                seen = seen & (self._distance < own.window)[:, None]
            bias = _additive(seen, self._like)[:, None]
            if table is not None:
                distance = self._distance.clamp(0, len(table) - 1)
                bias = bias + table[distance].transpose(1, 2)[:, :, None]
            self._biases[own.sight] = bias
        return self._biases[own.sight]

    def attend(self, layer: int, own: SelfAttention, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        write_cells.reference(self._own[layer], self._slot, self._cell, k, v)
        keys, values = self._own[layer][:, : self._slots, :, : self._cells]
        bias = self._bias(own)
        if not self._prefixes:
            return self._collect(beam_attention(self._spread(q), keys, values, bias, self._used))
        scores = biased_scores(self._spread(q), keys, bias)
        weights = scores.softmax(-1)
        mass = scores.amax(-1, keepdim=True).float() - weights.amax(-1, keepdim=True).float().log()
        return self._with_prefixes(
            layer, own, q, self._collect(weights @ values), self._collect(mass)
        )

    def _with_prefixes(
        self, layer: int, own: SelfAttention, q: Tensor, out: Tensor, mass: Tensor
    ) -> Tensor:
        """All the rows behind one prefix meet it in one product.

        A row's own cells join that softmax as one more key, whose score is their log-sum-exp,
        `mass` [N, H, 1], and whose value is their mixture, `out` [N, H, D].
        """
        kv_heads = self._like.shape[2]
        by_head = (part.unflatten(1, (kv_heads, -1)).transpose(0, 1) for part in (q, out, mass))
        q, mixed, mass = by_head
        for prefix, rows in self._prefixes:
            keys, values = prefix.layers[layer]
            scores = q[:, rows].flatten(1, 2) @ keys.mT
            if own.window is not None:
                position = self._position[self._slot[rows]].repeat_interleave(q.shape[2], 0)
                distance = position - torch.arange(prefix.length, device=q.device)
                scores.masked_fill_(distance >= own.window, -torch.inf)
            weights = torch.cat([scores, mass[:, rows].flatten(1, 2)], 2).softmax(-1).to(q.dtype)
            rest = weights[..., -1:] * mixed[:, rows].flatten(1, 2)
            mixed[:, rows] = rest.baddbmm_(weights[..., :-1], values).unflatten(1, (len(rows), -1))
        return out

    def attend_source(self, layer: int, q: Tensor) -> Tensor:
        keys, values = self._source[layer][:, : self._slots, :, : self._source_bias.shape[-1]]
        bias, used = self._source_bias, self._source_used
        return self._collect(beam_attention(self._spread(q), keys, values, bias, used))


class Segment(NamedTuple):
    """A run of prompt tokens, what precedes it, and where its keys and values go."""

    tokens: Sequence[int]
    prefix: SharedPrefix | None
    layers: Sequence[Tensor]  # each [2, KV heads, T, D]

    @property
    def offset(self) -> int:
        return self.prefix.length if self.prefix else 0


class PromptAttention:
    """Causal attention within each of several prompts, laid end to end without padding."""

    def __init__(self, segments: Sequence[Segment]):
        self._segments = segments

    def attend(self, layer: int, own: SelfAttention, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        out, start = q.new_empty(q.shape), 0
        for segment in self._segments:
            span = slice(start, start + len(segment.tokens))
            start, kv = span.stop, segment.layers[layer]
            kv[0], kv[1] = k[span].transpose(0, 1), v[span].transpose(0, 1)
            if len(q):
                out[span] = self._mix(segment, layer, own.window, q[span])
        return out

    def _mix(self, segment: Segment, layer: int, window: int | None, q: Tensor) -> Tensor:
        kv, mask = segment.layers[layer], None
        if segment.prefix:
            kv = torch.cat([segment.prefix.layers[layer], kv], 2)
        if segment.prefix or window is not None:
            keys = torch.arange(kv.shape[2], device=q.device)
            distance = keys[segment.offset :, None] - keys
            mask = (distance >= 0) & (distance < (window or len(keys)))
        query = q.transpose(0, 1)[None]
        mixed = scaled_dot_product_attention(
            query, kv[:1], kv[1:], mask, is_causal=mask is None, scale=1.0, enable_gqa=True
        )
        return mixed[0].transpose(0, 1)

    def attend_source(self, layer: int, q: Tensor) -> Tensor:
        raise AssertionError(
            "An encoder-decoder's prompt is one token, which the first step reads."
        )
