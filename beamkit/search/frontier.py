"""From ranked candidates to live beams, finished hypotheses and the decision to stop.

These are the semantics of `transformers.generate`, for requests with different settings at once.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from beamkit.search.transition import Picks


class PhraseProgress(NamedTuple):
    """For each row of the logits, the tokens still needed for its required phrases."""

    token: Tensor  # [N, A]: tokens that begin or continue a phrase, padded with -1
    needed: Tensor  # [N, A]: after each of those
    otherwise: Tensor  # [N]: after any other token


@dataclass(frozen=True)
class Frontier:
    """What a strategy is told about its R requests."""

    rows: Tensor  # [R, K]: each beam's row of the log-probabilities
    scores: Tensor  # [R, K]: each beam's summed log-probability; -inf if dead
    finished: Tensor  # [R, K]: the best final scores so far, best first
    width: Tensor  # [R, 1]
    candidates: Tensor  # [R, 1]: how far down the ranking a live beam may come from
    eos: Tensor  # [R, E]
    last_step: Tensor  # [R, 1]
    divisor: Tensor  # [R, 1]: the length divisor of a hypothesis that ends now
    best_divisor: Tensor  # [R, 1]: the same, as assumed for a live beam's prospects
    stop_when_full: Tensor  # [R, 1]
    stopping: Tensor | None  # [N, V / 8]: bits of the tokens that complete a stop string
    phrases: PhraseProgress | None
    most_candidates: int
    step: NDArray[np.int64]  # [R], on the host
    salt: NDArray[np.uint64]  # [R], on the host


class NextBeams(NamedTuple):
    live: Picks
    ended: Picks
    finished: Tensor


def is_ending(picks: Picks, frontier: Frontier) -> Tensor:
    """[R, C]: whether each continuation finishes its hypothesis."""
    ending = (picks.token[:, :, None] == frontier.eos[:, None]).any(2) | frontier.last_step
    if frontier.stopping is not None:
        byte = frontier.stopping[frontier.rows.gather(1, picks.parent), picks.token >> 3]
        ending |= (byte >> (picks.token & 7) & 1).bool()
    return ending


def split(candidates: Picks, frontier: Frontier) -> tuple[Picks, Picks]:
    """Ranked candidates [R, C] to (live, ended), each [R, K].

    Only a candidate among the first `width` may finish. The first `width` of the others go on.
    """
    beams = frontier.rows.shape[1]
    rank = torch.arange(candidates.total.shape[1], device=frontier.rows.device)
    ending = is_ending(candidates, frontier)
    in_beam = rank[:beams] < frontier.width
    ended = Picks(*(field[:, :beams] for field in candidates)).where(ending[:, :beams] & in_beam)
    going = ~ending & (candidates.total > -torch.inf) & (rank < frontier.candidates)
    order = torch.where(going, rank, rank + len(rank)).argsort(1)[:, :beams]
    return candidates.where(going).take(order).where(in_beam), ended


def settle(live: Picks, ended: Picks, frontier: Frontier) -> NextBeams:
    """Record the finished scores, and end each request whose live beams cannot improve on them."""
    merged = torch.cat([frontier.finished, ended.total / frontier.divisor], 1)
    finished = merged.topk(frontier.finished.shape[1]).values
    worst = finished.gather(1, frontier.width - 1)
    hopeless = live.total.amax(1, keepdim=True) / frontier.best_divisor <= worst
    done = (worst > -torch.inf) & (frontier.stop_when_full | hopeless)
    return NextBeams(live.where(~done), ended, finished)
