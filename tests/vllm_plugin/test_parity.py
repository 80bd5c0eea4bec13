"""The vLLM engine against `transformers.generate`, on the embedded engine's own cases."""

import pytest

from tests.support import real_vllm
from tests.support.models import tiny_model
from tests.support.parity import assert_parity, random_cases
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
        real_vllm.assert_nothing_held(engine)
