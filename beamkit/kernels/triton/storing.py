"""One program for a few heads of one token. Of the queries it reads only what it changes."""

import triton
import triton.language as tl
from torch import Tensor

from beamkit.kernels.residual import Norm
from beamkit.kernels.storing import PAGE, PagedLayer, Rotation
from beamkit.kernels.triton.fp8 import scaled

_TILE = 2048  # values


@triton.jit
def _weights(
    of_queries: tl.tensor, of_keys: tl.tensor, at: tl.tensor, real: tl.tensor, is_query: tl.tensor
) -> tl.tensor:
    query = tl.load(of_queries + at, mask=real, other=0.0)
    return tl.where(is_query, query, tl.load(of_keys + at, mask=real, other=0.0)).to(tl.float32)


@triton.jit
def _rotate_and_store(
    qkv: tl.tensor,
    q_weight: tl.tensor,
    k_weight: tl.tensor,
    cosines: tl.tensor,
    sines: tl.tensor,
    keys: tl.tensor,
    values: tl.tensor,
    key_scales: tl.tensor,
    value_scales: tl.tensor,
    places: tl.tensor,
    qkv_row: int,
    epsilon: float,
    FIRST: tl.constexpr,
    HEADS: tl.constexpr,
    STORED: tl.constexpr,
    SIZE: tl.constexpr,
    PADDED: tl.constexpr,
    AT_ONCE: tl.constexpr,
    TURNED: tl.constexpr,
    NEIGHBOURS: tl.constexpr,
    PAGE: tl.constexpr,
) -> None:
    """The weights, the angles and the scales may be None."""
    tiles = (HEADS + 2 * STORED - FIRST + AT_ONCE - 1) // AT_ONCE
    row = (tl.program_id(0) // tiles).to(tl.int64)
    head = (FIRST + tl.program_id(0) % tiles * AT_ONCE + tl.arange(0, AT_ONCE))[:, None]
    feature = tl.arange(0, PADDED)[None, :]
    is_query, is_value, real = head < HEADS, head >= HEADS + STORED, feature < SIZE
    is_stored = ~is_query & (head < HEADS + 2 * STORED)
    changes = ~is_value & (feature < (TURNED if q_weight is None else SIZE))
    at = qkv + row * qkv_row + head * SIZE + feature
    loaded = tl.load(at, mask=changes | (is_stored & real), other=0.0)
    x = loaded.to(tl.float32)
    if q_weight is not None:
        shrink = tl.rsqrt(tl.sum(x * x, 1, keep_dims=True) / SIZE + epsilon)
        x *= shrink * _weights(q_weight, k_weight, feature, real, is_query)
    if TURNED:
        if NEIGHBOURS:
            even, odd = tl.split(tl.reshape(x, [AT_ONCE, PADDED // 2, 2]))
            partner = tl.reshape(tl.join(odd, even), [AT_ONCE, PADDED])
        else:
            is_low = feature < TURNED // 2
            high = tl.load(at + TURNED // 2, mask=changes & is_low, other=0.0)
            low = tl.load(at - TURNED // 2, mask=changes & ~is_low, other=0.0)
            partner = tl.where(is_low, high, low).to(tl.float32)
            if q_weight is not None:
                other = tl.where(is_low, feature + TURNED // 2, feature - TURNED // 2)
                partner *= shrink * _weights(q_weight, k_weight, other, real, is_query)
            tl.debug_barrier()  # another thread is about to write what this one has read
        angle, turns = row * TURNED + feature, feature < TURNED
        cos = tl.load(cosines + angle, mask=turns, other=1.0).to(tl.float32)
        sin = tl.load(sines + angle, mask=turns, other=0.0).to(tl.float32)
        x = x * cos + partner * sin
    result = tl.where(changes, x.to(loaded.dtype), loaded)
    tl.store(at, result, mask=changes)

    place = tl.load(places + row).to(tl.int64)
    cell = (place // PAGE * STORED + (head - HEADS) % STORED) * PAGE
    cell += place % PAGE
    if key_scales is not None:
        result, scale = scaled(result.to(tl.float32), 1)
        tl.store(key_scales + cell, scale, mask=is_stored & ~is_value)
        tl.store(value_scales + cell, scale, mask=is_stored & is_value)
    tl.store(keys + cell * SIZE + feature, result, mask=is_stored & ~is_value & real)
    tl.store(values + cell * SIZE + feature, result, mask=is_stored & is_value & real)


def launch(
    qkv: Tensor,
    norms: tuple[Norm, Norm] | None,
    rotation: Rotation | None,
    layer: PagedLayer,
    place: Tensor,
) -> None:
    (rows, count, size), stored = qkv.shape, layer.kv.shape[2]
    assert qkv.stride()[1:] == (size, 1)
    heads, padded = count - 2 * stored, triton.next_power_of_2(size)
    first = 0 if norms or rotation else heads
    at_once = min(triton.next_power_of_2(count - first), max(1, _TILE // padded))
    _rotate_and_store[(rows * triton.cdiv(count - first, at_once),)](
        qkv,
        *((norm.weight for norm in norms) if norms else (None, None)),
        *((rotation.cos.contiguous(), rotation.sin.contiguous()) if rotation else (None, None)),
        *layer.kv,
        *((None, None) if layer.scales is None else layer.scales),
        place,
        qkv.stride(0),
        norms[0].epsilon if norms else 0.0,
        FIRST=first,
        HEADS=heads,
        STORED=stored,
        SIZE=size,
        PADDED=padded,
        AT_ONCE=at_once,
        TURNED=rotation.cos.shape[2] if rotation else 0,
        NEIGHBOURS=bool(rotation and rotation.of_neighbours),
        PAGE=PAGE,
    )
