"""The vLLM engine against `transformers.generate`, on the embedded engine's own cases."""

import pytest

from beamkit import BeamParams, Request
from tests.support import real_vllm
from tests.support.models import tiny_model
from tests.support.parity import assert_parity, random_cases
from tests.support.scoring import assert_true_scores, random_requests
from tests.support.tokenizers import byte_level

V2 = pytest.mark.v2


@pytest.mark.parametrize(
    "family",
    [
        pytest.param("llama", marks=V2),
        pytest.param("bart", marks=V2),
        "mbart",
        pytest.param("gptj", marks=V2),
    ],
)
def test_whole_nbest_list_equals_transformers(family, tmp_path):
    model = tiny_model(family, tmp_path, byte_level(bracketed="bart" in family))
    with real_vllm.engine(tmp_path) as engine:
        base = type(real_vllm.scheduler(engine)).__name__
        assert base == ("BeamAsyncScheduler" if real_vllm.ON_V2 else "BeamScheduler")
        assert hasattr(real_vllm.worker(engine).model_runner, "req_states") == real_vllm.ON_V2
        assert_parity(engine, model, random_cases(model, family, 60))
        assert_true_scores(engine, model, random_requests(family, 6))
        if family == "llama":
            assert_candidates_share_their_prompt(engine, model)
        real_vllm.assert_nothing_held(engine)


def assert_candidates_share_their_prompt(engine, model):
    """They also share more than a block with each other, and with a search's cached prompt."""
    prompt, start, steps = [9] * 70, [8] * 40, []
    engine.beam_search([prompt + start], BeamParams(max_tokens=1))
    scheduler = real_vllm.scheduler(engine)
    schedule = scheduler.schedule
    scheduler.schedule = lambda *a, **k: steps.append(schedule(*a, **k)) or steps[-1]
    targets = [[*start, last] for last in (3, 4, 5)] * 2
    assert_true_scores(engine, model, [Request(0, prompt, targets=targets)])
    assert sum(step.total_num_scheduled_tokens for step in steps) == 64 + 3 * (6 + 41)
