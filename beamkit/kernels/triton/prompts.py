"""torch's own variable-length flash attention."""

import torch
from torch import Tensor

from beamkit.kernels.prompts import Texts


def launch(q: Tensor, k: Tensor, v: Tensor, texts: Texts, scale: float, is_causal: bool) -> Tensor:
    edges, longest = texts.edges, max(texts.lengths)
    # `varlen_attn` wraps this operator, but its first call imports torch's compiler, for seconds.
    mixed: Tensor = torch.ops.aten._flash_attention_forward(
        q, k, v, edges, edges, longest, longest, 0.0, is_causal, False, scale=scale
    )[0]
    return mixed
