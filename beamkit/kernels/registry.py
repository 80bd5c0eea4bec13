"""Every kernel, for checks of them all."""

from typing import Any

from beamkit.kernels.attention import beam_attention
from beamkit.kernels.blocks import copy_blocks
from beamkit.kernels.gate import Kernel
from beamkit.kernels.ngrams import block_ngrams
from beamkit.kernels.top_tokens import top_tokens

KERNELS: tuple[Kernel[..., Any], ...] = (top_tokens, block_ngrams, beam_attention, copy_blocks)
