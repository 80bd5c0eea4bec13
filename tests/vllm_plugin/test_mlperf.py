"""The MLPerf harness on the vLLM engine."""

import pytest

from beamkit.engines.options import EngineOptions
from beamkit.models.info import load_info
from eval.mlperf.loadgen import Plan, make_settings, run_test
from eval.mlperf.system import System, start_without_reuse
from tests.support import real_vllm
from tests.support.mlperf import Workload


@pytest.mark.v2
def test_the_server_scenario_logs_transformers_beams_with_prefix_caching_off(tmp_path):
    workload = Workload(tmp_path)
    plan = Plan("Server", len(workload.prompts), target_qps=8, seconds=0)
    (logs := tmp_path / "Server" / "accuracy").mkdir(parents=True)
    options = EngineOptions(engine="vllm", vllm_args=real_vllm.SMALL)
    with start_without_reuse(load_info(workload.name), options) as engine:
        assert not engine.llm.llm_engine.vllm_config.cache_config.enable_prefix_caching
        run_test(System(engine, workload.prompts), make_settings(plan), plan, True, logs)
        real_vllm.assert_nothing_held(engine)
    assert workload.logged("Server") == workload.expected
