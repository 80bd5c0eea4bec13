"""One program a row: a pass for the normaliser and the chunks' maxima, then a chunk for a pick.

The row's edits are sorted by token, so the pass meets them in order.
"""

import triton
import triton.language as tl
from torch import Tensor

from beamkit.kernels.top_tokens import NO_EDIT, Edits, TopTokens

CHUNK = tl.constexpr(64)  # tokens in a chunk, and chunks in a block
_NONE = tl.constexpr(NO_EDIT)


@triton.jit
def _ranked(
    edited: tl.tensor,
    allowed: tl.tensor,
    token: tl.tensor,
    VOCAB: tl.constexpr,
    MASKED: tl.constexpr,
) -> tl.tensor:
    """With -inf for a token that may not be chosen."""
    kept = edited == edited
    if MASKED:
        byte = tl.load(allowed + (token >> 3), mask=token < VOCAB, other=0).to(tl.int32)
        kept = kept & ((byte >> (token & 7) & 1) != 0)
    return tl.where(kept, edited, -float("inf"))


@triton.jit
def _take_block(
    block: tl.tensor,
    state: tl.tuple,
    row: tl.tuple,
    VOCAB: tl.constexpr,
    WHOLE: tl.constexpr,
    EDITED: tl.constexpr,
    MASKED: tl.constexpr,
) -> tuple[tl.tensor, ...]:
    """Each lane of chunks keeps its own peak and total, so the warps need not meet."""
    maxima, peak, total, met, upcoming = state
    logits, cooling, renormalize, allowed, edited_tokens, amounts, edits, only = row
    lane = tl.arange(0, CHUNK)
    token = (block * CHUNK + lane[:, None]) * CHUNK + lane[None, :]
    if WHOLE:  # a mask with an odd bound would split the load into single values
        scaled = tl.load(logits + token).to(tl.float32) * cooling
    else:
        loaded = tl.load(logits + token, mask=token < VOCAB, other=-float("inf"))
        scaled = loaded.to(tl.float32) * cooling
    edited = scaled
    if EDITED:
        added = tl.where((only < 0) | (token == only), 0.0, -float("inf"))
        while upcoming < (block + 1) * CHUNK * CHUNK:
            added += tl.where(token == upcoming, tl.load(amounts + met), 0.0)
            met += 1
            upcoming = tl.load(edited_tokens + met, mask=met < edits, other=_NONE).to(tl.int32)
        edited = scaled + added
    counted = tl.where(renormalize, edited, scaled)
    higher = tl.maximum(peak, tl.max(counted, 1))
    shift = tl.where(higher == -float("inf"), 0.0, higher)
    total = total * tl.exp(peak - shift) + tl.sum(tl.exp(counted - shift[:, None]), 1)
    best = tl.max(_ranked(edited, allowed, token, VOCAB, MASKED), 1)
    maxima = tl.where(tl.arange(0, maxima.shape[1])[None, :] == block, best[:, None], maxima)
    return maxima, higher, total, met, upcoming


@triton.jit(do_not_specialize=["allowed_stride", "edits", "count"])
def _top_tokens(
    logits: tl.tensor,
    temperatures: tl.tensor,
    renormalizes: tl.tensor,
    allowed: tl.tensor,
    edited_tokens: tl.tensor,
    amounts: tl.tensor,
    onlys: tl.tensor,
    out_logprob: tl.tensor,
    out_token: tl.tensor,
    out_broken: tl.tensor,
    logits_stride: int,
    allowed_stride: int,
    edits: int,
    count: int,
    VOCAB: tl.constexpr,
    WHOLE_BLOCKS: tl.constexpr,
    BLOCKS: tl.constexpr,
    EDITED: tl.constexpr,
    MASKED: tl.constexpr,
) -> None:
    index = tl.program_id(0).to(tl.int64)
    logits += index * logits_stride
    allowed += index * allowed_stride
    edited_tokens += index * edits
    amounts += index * edits
    cooling, renormalize = 1 / tl.load(temperatures + index), tl.load(renormalizes + index) != 0
    met, upcoming, only = tl.full([], 0, tl.int32), tl.full([], _NONE, tl.int32), index
    if EDITED:
        upcoming = tl.load(edited_tokens, mask=edits > 0, other=_NONE).to(tl.int32)
        only = tl.load(onlys + index).to(tl.int32)

    row = logits, cooling, renormalize, allowed, edited_tokens, amounts, edits, only
    maxima = tl.full([CHUNK, BLOCKS], -float("inf"), tl.float32)
    peaks, totals = tl.full([CHUNK], -float("inf"), tl.float32), tl.zeros([CHUNK], tl.float32)
    for block in range(WHOLE_BLOCKS):
        maxima, peaks, totals, met, upcoming = _take_block(
            block, (maxima, peaks, totals, met, upcoming), row, VOCAB, True, EDITED, MASKED
        )
    if WHOLE_BLOCKS < BLOCKS:
        state = maxima, peaks, totals, met, upcoming
        maxima, peaks, totals, met, upcoming = _take_block(
            WHOLE_BLOCKS, state, row, VOCAB, False, EDITED, MASKED
        )
    peak = tl.max(peaks)
    total = tl.sum(totals * tl.exp(peaks - tl.where(peak == -float("inf"), 0.0, peak)))
    broken = (total != total) | ((total == 0) & ~renormalize)
    tl.store(out_broken + index, broken)

    lane = tl.arange(0, CHUNK)
    chunk_of = tl.arange(0, BLOCKS)[None, :] * CHUNK + lane[:, None]
    # Picks come in order, so the tokens still open are those that rank after the last one.
    last, last_token = tl.full([], float("inf"), tl.float32), tl.full([], -1, tl.int32)
    for rank in range(count):
        chunk = tl.min(tl.where(maxima == tl.max(maxima), chunk_of, BLOCKS * CHUNK))
        token = chunk * CHUNK + lane
        loaded = tl.load(logits + token, mask=token < VOCAB, other=-float("inf"))
        value = loaded.to(tl.float32) * cooling
        if EDITED:
            added = tl.where((only < 0) | (token == only), 0.0, -float("inf"))
            for first in range(0, met, 16):
                at = first + tl.arange(0, 16)
                which = tl.load(edited_tokens + at, mask=at < met, other=_NONE)
                amount = tl.load(amounts + at, mask=at < met, other=0.0)
                added += tl.sum(tl.where(token[:, None] == which[None, :], amount[None, :], 0.0), 1)
            value += added
        value = _ranked(value, allowed, token, VOCAB, MASKED)
        is_open = (value < last) | ((value == last) & (token > last_token))
        value = tl.where(is_open, value, -float("inf"))
        last = tl.max(value)
        last_token = tl.min(tl.where(value == last, token, VOCAB))
        rest = tl.max(tl.where(token == last_token, -float("inf"), value))
        maxima = tl.where(chunk_of == chunk, rest, maxima)
        real = (last > -float("inf")) & ~broken
        logprob = tl.where(real, last - peak - tl.log(total), -float("inf"))
        tl.store(out_logprob + index * count + rank, logprob)
        tl.store(out_token + index * count + rank, tl.where(real, last_token, 0))


def launch(
    logits: Tensor,
    temperature: Tensor,
    edits: Edits | None,
    renormalize: Tensor,
    allowed: Tensor | None,
    count: int,
) -> TopTokens:
    rows, vocab = logits.shape
    logits = logits if logits.stride(1) == 1 else logits.contiguous()
    if edits is not None and edits.token.shape[1] > 1:
        token, order = edits.token.sort(1)
        edits = Edits(token, edits.amount.gather(1, order), edits.only)
    top = TopTokens.empty(logits, count)
    _top_tokens[(rows,)](
        logits,
        temperature,
        renormalize,
        logits if allowed is None else allowed,
        *(part.contiguous() for part in edits or 3 * [temperature]),
        *top,
        logits.stride(0),
        0 if allowed is None else allowed.stride(0),
        0 if edits is None else edits.token.shape[1],
        top.token.shape[1],
        VOCAB=vocab,
        WHOLE_BLOCKS=vocab // CHUNK.value**2,
        BLOCKS=triton.next_power_of_2(triton.cdiv(vocab, CHUNK.value**2)),
        EDITED=edits is not None,
        MASKED=allowed is not None,
        num_warps=4,
    )
    return top
