"""Each strategy against a plain, slow statement of it."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from beamkit import DiverseGroups, FanOut, Sampling, VariableWidth
from beamkit.types import SearchSpec
from tests.support.toy import Toy, search

EOS = 0


def spec_for(strategy, width, most=7):
    return SearchSpec(
        (1,), width, most, n_best=width, eos_ids=(EOS,), early_stopping=True, strategy=strategy
    )


def continuations(toy, beams):
    return [
        [(total + logprob, [*tokens, t]) for t, logprob in enumerate(toy.logprobs([1, *tokens]))]
        for total, tokens in beams
    ]


def advance(candidates, width, most, finished):
    def ends(tokens):
        return tokens[-1] == EOS or len(tokens) == most

    finished += [
        (total / len(tokens), tokens) for total, tokens in candidates[:width] if ends(tokens)
    ]
    return [] if len(finished) >= width else [c for c in candidates if not ends(c[1])][:width]


def assert_found(toy, spec, finished):
    unique = {tuple(tokens): score for score, tokens in sorted(finished, reverse=True)}
    expected = list(unique.items())[: spec.n_best]
    paths = search(toy, [spec])[0].best()
    assert [tuple(path.token_ids) for path in paths] == [tokens for tokens, _ in expected]
    assert [path.score for path in paths] == pytest.approx([s for _, s in expected], abs=1e-4)


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize(("threshold", "cap"), [(1.5, None), (None, 2), (2.5, 1), (2.5, 3)])
def test_variable_width(seed, threshold, cap):
    toy, beams, finished = Toy(8, seed), [(0.0, [])], []
    while beams:
        own = [sorted(children, reverse=True)[:cap] for children in continuations(toy, beams)]
        candidates = sorted((c for children in own for c in children), reverse=True)
        candidates = [c for c in candidates if c[0] >= candidates[0][0] - (threshold or np.inf)]
        beams = advance(candidates, 5, 7, finished)
    assert_found(toy, spec_for(VariableWidth(threshold, cap), 5), finished)


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize(("groups", "size", "penalty"), [(2, 2, 1.0), (3, 1, 5.0), (3, 2, 0.0)])
def test_diverse_groups(seed, groups, size, penalty):
    toy, beams, finished = Toy(8, seed), [[(0.0, [])]] * groups, [[] for _ in range(groups)]
    while any(beams):
        taken = Counter()
        for group in range(groups):
            candidates = [c for children in continuations(toy, beams[group]) for c in children]
            candidates.sort(key=lambda c: penalty * taken[c[1][-1]] - c[0])
            beams[group] = advance(candidates, size, 7, finished[group])
            taken.update(tokens[-1] for _, tokens in beams[group])
    found = [hypothesis for own in finished for hypothesis in own]
    assert_found(toy, spec_for(DiverseGroups(groups, penalty), groups * size), found)


@pytest.mark.parametrize("seed", range(10))
def test_fan_out_continues_the_best_first_tokens_greedily(seed):
    toy, finished = Toy(8, seed), []
    for first in np.argsort(toy.logprobs([1]))[-5:].tolist():
        tokens = [first]
        while tokens[-1] != EOS and len(tokens) < 7:
            tokens.append(int(np.argmax(toy.logprobs([1, *tokens]))))
        finished.append((toy.total([1], tokens) / len(tokens), tokens))
    assert_found(toy, spec_for(FanOut(), 5), finished)


def kept(toy, history, temperature, top_k, top_p):
    chances = (toy.logits(history).double() / temperature).softmax(0).numpy()
    best = np.argsort(-chances)[:top_k]
    share = chances[best] / chances[best].sum()
    best = best[np.cumsum(share) - share < (top_p or 2)]
    return dict(zip(best.tolist(), chances[best] / chances[best].sum(), strict=True))


@pytest.mark.parametrize("settings", [(1.0, None, None), (0.6, 3, None), (1.5, 4, 0.7)])
def test_samples_follow_the_models_distribution(settings):
    toy, (temperature, top_k, top_p) = Toy(5, 3, sharpness=1.0), settings
    expected = {}
    for first, chance in kept(toy, [1], *settings).items():
        later = (
            {(): 1.0}
            if first == EOS
            else {(t,): c for t, c in kept(toy, [1, first], *settings).items()}
        )
        expected |= {(first, *rest): chance * more for rest, more in later.items()}
    spec = replace(spec_for(Sampling(0, top_k, top_p), 4000, 2), temperature=temperature, salt=7)
    drawn = Counter(tuple(path.token_ids) for path in search(toy, [spec])[0].best())
    assert drawn.total() == 4000
    assert drawn.keys() <= expected.keys()
    for tokens, chance in expected.items():
        assert drawn[tokens] / 4000 == pytest.approx(chance, abs=4 * (chance / 4000) ** 0.5 + 1e-3)
