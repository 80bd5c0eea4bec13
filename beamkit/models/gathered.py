"""Attention that visits only the cells that each beam sees. For CPUs.

A dense product gives every beam of every request as many cells as the fullest request has. Once
lengths differ or the beam is wide, nearly all of that is masked out again.
"""

import warnings
from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag, pad

# A gathered cell costs about twice a dense one, and more where query heads could share a key.
_DENSEST = 0.45


def pays(visible: Tensor, like: Tensor, dense_cells: int, heads_per_key: int) -> bool:
    """`visible` [N, L] is what each row sees."""
    if like.device.type != "cpu" or like.dtype != torch.float32:
        return False
    return int(visible.count_nonzero()) * heads_per_key**0.5 < _DENSEST * dense_cells


class Gathered:
    """The pairs of a query and a cell, by head and then by row. All layers of a step share them."""

    def __init__(
        self,
        visible: Tensor,
        slot: Tensor,
        heads: int,
        store: Tensor,
        bias: Callable[[Tensor, Tensor], Tensor] | None,
    ):
        """`visible` [N, L], `slot` [N], and a layer's `store` [2, S, KV heads, cells, D].

        `bias` gives what is added to the scores, [pairs, H], from each pair's slot and cell.
        """
        row, cell = visible.nonzero().unbind(1)
        owner, counts = slot[row], visible.sum(1)
        _, _, kv_heads, cells, _ = store.shape
        kv_head = torch.arange(heads)[:, None] // (heads // kv_heads)
        self._stored = ((owner * kv_heads + kv_head) * cells + cell).flatten()
        self._starts = pad(counts.repeat(heads).cumsum(0), (1, 0))
        # For the softmax, each row's scores are laid out side by side.
        longest = int(counts.max())
        self._place = row * longest + torch.arange(len(row)) - self._starts[row]
        self._laid_out = store.new_full((heads, len(slot), longest), -torch.inf)
        size = heads * len(slot), store[0, ..., 0].numel()
        added = store.new_zeros(len(row), heads) if bias is None else bias(owner, cell)
        with warnings.catch_warnings(action="ignore"):  # torch calls the format a beta
            self._pairs = torch.sparse_csr_tensor(
                self._starts, self._stored, added.T.flatten(), size, check_invariants=False
            )

    def attend(self, q: Tensor, store: Tensor) -> Tensor:
        """[N, H, D] for q [N, H, D]. O(pairs * H * D)."""
        rows, heads, size = q.shape
        keys, values = store.view(2, -1, size)
        scores = torch.sparse.sampled_addmm(
            self._pairs, q.transpose(0, 1).reshape(-1, size), keys.T
        )
        place = self._place.expand(heads, -1)
        self._laid_out.view(heads, -1).scatter_(1, place, scores.values().view(heads, -1))
        weights = self._laid_out.softmax(-1).view(heads, -1).gather(1, place).view(-1)
        mixed = embedding_bag(
            self._stored,
            values,
            self._starts,
            mode="sum",
            per_sample_weights=weights,
            include_last_offset=True,
        )
        return mixed.view(heads, rows, size).transpose(0, 1)
