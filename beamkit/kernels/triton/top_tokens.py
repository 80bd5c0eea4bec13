"""One program a row: a pass for the normaliser and the chunks' maxima, then a chunk for a pick."""

import triton
import triton.language as tl
from torch import Tensor

from beamkit.kernels.top_tokens import TopTokens

_CHUNK = 64  # tokens in a chunk, and chunks in a block


@triton.jit
def _read(
    logits: tl.tensor,
    edits: tl.tensor,
    allowed: tl.tensor,
    token: tl.tensor,
    temperature: tl.tensor,
    VOCAB: tl.constexpr,
    EDITED: tl.constexpr,
    MASKED: tl.constexpr,
) -> tuple[tl.tensor, tl.tensor, tl.tensor]:
    inside = token < VOCAB
    scaled = tl.load(logits + token, mask=inside, other=-float("inf")).to(tl.float32) / temperature
    edited = scaled
    if EDITED:
        edited = scaled + tl.load(edits + token, mask=inside, other=0.0)
    kept = edited == edited
    if MASKED:
        byte = tl.load(allowed + (token >> 3), mask=inside, other=0).to(tl.int32)
        kept = kept & ((byte >> (token & 7) & 1) != 0)
    return scaled, edited, tl.where(kept, edited, -float("inf"))


@triton.jit
def _top_tokens(
    logits: tl.tensor,
    temperatures: tl.tensor,
    edits: tl.tensor,
    renormalizes: tl.tensor,
    allowed: tl.tensor,
    out_logprob: tl.tensor,
    out_token: tl.tensor,
    out_broken: tl.tensor,
    logits_stride: int,
    allowed_stride: int,
    count: int,
    VOCAB: tl.constexpr,
    BLOCKS: tl.constexpr,
    CHUNK: tl.constexpr,
    EDITED: tl.constexpr,
    MASKED: tl.constexpr,
) -> None:
    row = tl.program_id(0).to(tl.int64)
    logits += row * logits_stride
    edits += row * VOCAB
    allowed += row * allowed_stride
    temperature, renormalize = tl.load(temperatures + row), tl.load(renormalizes + row) != 0
    lane, block_of = tl.arange(0, CHUNK), tl.arange(0, BLOCKS)[:, None]

    maxima = tl.full([BLOCKS, CHUNK], -float("inf"), tl.float32)
    peak, total = tl.full([], -float("inf"), tl.float32), tl.full([], 0, tl.float32)
    for block in range((VOCAB + CHUNK * CHUNK - 1) // (CHUNK * CHUNK)):
        tile = (block * CHUNK + lane[:, None]) * CHUNK + lane[None, :]
        scaled, edited, masked = _read(
            logits, edits, allowed, tile, temperature, VOCAB, EDITED, MASKED
        )
        counted = tl.where(renormalize, edited, scaled)
        higher = tl.maximum(peak, tl.max(counted))
        shift = tl.where(higher == -float("inf"), 0.0, higher)
        total = total * tl.exp(peak - shift) + tl.sum(tl.exp(counted - shift))
        peak = higher
        maxima = tl.where(block_of == block, tl.max(masked, 1)[None, :], maxima)
    broken = (total != total) | ((total == 0) & ~renormalize)
    tl.store(out_broken + row, broken)

    chunk_of = block_of * CHUNK + lane[None, :]
    # Picks come in order, so the tokens still open are those that rank after the last one.
    last, last_token = tl.full([], float("inf"), tl.float32), tl.full([], -1, tl.int32)
    for rank in range(count):
        chunk = tl.min(tl.where(maxima == tl.max(maxima), chunk_of, BLOCKS * CHUNK))
        token = chunk * CHUNK + lane
        value = _read(logits, edits, allowed, token, temperature, VOCAB, EDITED, MASKED)[2]
        is_open = (value < last) | ((value == last) & (token > last_token))
        value = tl.where(is_open, value, -float("inf"))
        last = tl.max(value)
        last_token = tl.min(tl.where(value == last, token, VOCAB))
        rest = tl.max(tl.where(token == last_token, -float("inf"), value))
        maxima = tl.where(chunk_of == chunk, rest, maxima)
        real = (last > -float("inf")) & ~broken
        logprob = tl.where(real, last - peak - tl.log(total), -float("inf"))
        tl.store(out_logprob + row * count + rank, logprob)
        tl.store(out_token + row * count + rank, tl.where(real, last_token, 0))


def launch(
    logits: Tensor,
    temperature: Tensor,
    edits: Tensor | None,
    renormalize: Tensor,
    allowed: Tensor | None,
    count: int,
) -> TopTokens:
    rows, vocab = logits.shape
    logits = logits if logits.stride(1) == 1 else logits.contiguous()
    top = TopTokens.empty(logits, count)
    _top_tokens[(rows,)](
        logits,
        temperature,
        logits if edits is None else edits,
        renormalize,
        logits if allowed is None else allowed,
        *top,
        logits.stride(0),
        0 if allowed is None else allowed.stride(0),
        top.token.shape[1],
        VOCAB=vocab,
        BLOCKS=triton.next_power_of_2(triton.cdiv(vocab, _CHUNK * _CHUNK)),
        CHUNK=_CHUNK,
        EDITED=edits is not None,
        MASKED=allowed is not None,
        num_warps=8,
    )
    return top
