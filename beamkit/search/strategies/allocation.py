"""Dynamic beam allocation for required phrases (Post and Vilar 2018; Hu et al. 2019)."""

import torch
from torch import Tensor

from beamkit.search.candidates import best_candidates, best_per_beam, ranked
from beamkit.search.frontier import Frontier, NextBeams, PhraseProgress, settle, split
from beamkit.search.strategies.beam import plain
from beamkit.search.transition import Picks


def _advancing(logprobs: Tensor, frontier: Frontier, phrases: PhraseProgress) -> Picks:
    """Every token that brings a beam nearer to a phrase, however unlikely: [R, K * A]."""
    offered = phrases.token[frontier.rows]
    token = offered.clamp(min=0)
    parent = torch.arange(token.shape[1], device=token.device)[:, None].expand_as(token)
    logprob = logprobs[frontier.rows[:, :, None], token]
    fields = (parent, token, logprob, frontier.scores[:, :, None] + logprob)
    return Picks(*(field.flatten(1) for field in fields)).where(offered.flatten(1) >= 0)


def allocate(logprobs: Tensor, frontier: Frontier) -> NextBeams:
    """Candidates are banked by the tokens that they still need, and the banks take turns."""
    phrases, rows, scores = frontier.phrases, frontier.rows, frontier.scores
    if phrases is None:  # every request is still at its forced BOS
        return plain(logprobs, frontier)
    pool = [
        best_candidates(logprobs, rows, scores, frontier.most_candidates),
        best_per_beam(logprobs, rows, scores, 1),
        _advancing(logprobs, frontier, phrases),
    ]
    # The batch's widest request sets how many were found; each request uses its own number.
    rank = torch.arange(pool[0].total.shape[1], device=rows.device)
    pool[0] = pool[0].where(rank < frontier.candidates)
    picks = ranked(Picks.join(pool), logprobs.shape[1])
    repeated = (picks.parent == picks.parent.roll(1, 1)) & (picks.token == picks.token.roll(1, 1))
    repeated[:, 0] = False
    picks = picks.where(~repeated)

    row = rows.gather(1, picks.parent)
    hit = phrases.token[row] == picks.token[:, :, None]
    bank = torch.where(hit.any(2), (phrases.needed[row] * hit).sum(2), phrases.otherwise[row])
    last = torch.iinfo(torch.int32).max
    bank, by_bank = torch.where(picks.total > -torch.inf, bank, last).sort(dim=1, stable=True)
    place = torch.arange(bank.shape[1], device=rows.device)
    opens = torch.where(bank != bank.roll(1, 1), place, 0).cummax(1).values
    turn = torch.where(bank == last, last, place - opens)
    picks = picks.take(by_bank.gather(1, turn.argsort(dim=1, stable=True)))
    return settle(*split(picks, frontier), frontier)
