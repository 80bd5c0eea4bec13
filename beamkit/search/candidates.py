"""Finding the best continuations without sorting the vocabulary."""

import torch
from torch import Tensor

from beamkit.search.transition import Picks

_CHUNK = 64


def rank_key(total: Tensor, index: Tensor) -> Tensor:
    """An integer that orders as `total` does, and among equal totals prefers the lower `index`.

    `topk` breaks ties as it likes, differently by device and batch; with this key there are none.
    """
    bits = total.view(torch.int32).long()
    return (torch.where(bits < 0, bits ^ 0x7FFFFFFF, bits) << 32) - index


def _chunk_maxima(logprobs: Tensor) -> Tensor:
    whole = logprobs.shape[1] // _CHUNK * _CHUNK
    parts = [logprobs[:, :whole].unflatten(1, (whole // _CHUNK, _CHUNK)).amax(2)]
    if whole < logprobs.shape[1]:
        parts.append(logprobs[:, whole:].amax(1, keepdim=True))
    return torch.cat(parts, 1)


def best_candidates(logprobs: Tensor, rows: Tensor, scores: Tensor, count: int) -> Picks:
    """Each request's `count` best (beam, token) pairs; ties go to the lower beam, then token.

    logprobs [N, V]; rows [R, K] into it; scores [R, K], -inf for a dead beam. The best `count`
    entries lie in the best `count` chunks, so one pass for the chunks' maxima is all that touches
    the whole vocabulary. Fewer than `count` columns come back only if there are no more pairs.
    """
    vocab = logprobs.shape[1]
    if vocab <= _CHUNK:
        logprob = logprobs[rows]
        total = (logprob + scores[:, :, None]).flatten(1)
        places = torch.arange(total.shape[1], device=rows.device)
        order = rank_key(total, places).topk(min(count, len(places))).indices
        logprob, total = logprob.flatten(1).gather(1, order), total.gather(1, order)
        return Picks(order // vocab, order % vocab, logprob, total)
    maxima = _chunk_maxima(logprobs)
    per_beam = maxima.shape[1]
    bounds = (maxima[rows] + scores[:, :, None]).flatten(1)
    places = torch.arange(bounds.shape[1], device=rows.device)
    chunks = rank_key(bounds, places).topk(min(count, len(places)), sorted=False).indices

    beam = chunks // per_beam
    token = (chunks % per_beam * _CHUNK)[:, :, None] + torch.arange(_CHUNK, device=rows.device)
    index = beam[:, :, None] * (per_beam * _CHUNK) + token
    real = token < vocab
    token = token.clamp(max=vocab - 1)
    logprob = logprobs.view(-1)[rows.gather(1, beam)[:, :, None] * vocab + token]
    total = torch.where(real, logprob + scores.gather(1, beam)[:, :, None], -torch.inf)

    key = rank_key(total, index).flatten(1)
    order = key.topk(min(count, key.shape[1])).indices
    fields = (beam[:, :, None].expand_as(token), token, logprob, total)
    return Picks(*(field.flatten(1) for field in fields)).take(order)


def best_per_beam(logprobs: Tensor, rows: Tensor, scores: Tensor, count: int) -> Picks:
    """Each beam's own `count` best tokens, as [R, K * count], beam after beam."""
    requests, beams = rows.shape
    alone = best_candidates(logprobs, rows.reshape(-1, 1), scores.reshape(-1, 1), count)
    beam = torch.arange(beams, device=rows.device).repeat(requests)
    alone = alone._replace(parent=beam[:, None].expand_as(alone.parent))
    return Picks(*(field.reshape(requests, -1) for field in alone))


def ranked(picks: Picks, vocab: int) -> Picks:
    """`picks` in the order of `best_candidates`."""
    key = rank_key(picks.total, picks.parent * vocab + picks.token)
    return picks.take(key.argsort(1, descending=True))
