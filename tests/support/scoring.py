"""Seeded requests with given texts, and their check against transformers' forward pass."""

import random

import pytest

from beamkit import BeamParams, Request
from tests.support.models import VOCAB
from tests.support.parity import direct_logprobs


def random_requests(seed, count=14):
    rng = random.Random(seed)

    def tokens(most):
        return rng.choices(range(3, VOCAB), k=rng.randint(1, most))

    shared, requests = [7] * 33 + tokens(9), []
    for index in range(count):
        head = shared if index % 3 == 0 else []
        targets = [tokens(25) for _ in range(rng.choice([1, 1, 2, 5]))]
        requests.append(Request(index, head + tokens(40), BeamParams(), len(head), targets * 2))
    return requests


def assert_true_scores(engine, model, requests):
    results = sorted(engine.run(requests), key=lambda result: result.id)
    for request, result in zip(requests, results, strict=True):
        assert [one.token_ids for one in result.hypotheses] == request.targets, result.error
        for one in result.hypotheses[: len(request.targets) // 2 + 1]:
            expected = direct_logprobs(model, request.prompt, one.token_ids)
            assert one.token_logprobs == pytest.approx(expected, abs=1e-4)
            assert one.score == pytest.approx(sum(expected) / len(expected), abs=1e-4)
