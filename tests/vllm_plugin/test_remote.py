"""The remote engine against a vLLM server that runs without the plugin."""

import pytest
from typer.testing import CliRunner

import beamkit
from beamkit import BeamParams
from beamkit.cli.app import app
from tests.support import real_vllm
from tests.support.parity import assert_same_results

PROMPTS = ["The museum", "Our train leaves at eight", "Gate 4"]


@pytest.fixture(scope="module")
def url(chat_model, tmp_path_factory):
    log = tmp_path_factory.mktemp("server") / "log"
    command = "vllm.entrypoints.cli.main", "serve", chat_model[0], "--host", "127.0.0.1"
    with real_vllm.server(log, *command) as at:
        yield at


def test_the_nbest_list_is_the_embedded_engines(url, chat_model):
    params = BeamParams(beam_width=4, n_best=4, max_tokens=12, no_repeat_ngram_size=2)
    with beamkit.load(chat_model[0], "remote", base_url=url) as remote:
        results = remote.beam_search(PROMPTS, params)
        with pytest.warns(UserWarning, match="approximate"):  # the server gives 20 at most
            (wide,) = remote.beam_search(PROMPTS[0], BeamParams(beam_width=24, max_tokens=2))
    expected = beamkit.load(chat_model[0], "embedded").beam_search(PROMPTS, params)
    assert_same_results(results, expected)
    assert [result.approximate for result in [*results, wide]] == [False, False, False, True]


def test_stress_notices_that_the_plugin_is_missing(url, tmp_path):
    result = CliRunner().invoke(app, ["stress", "--base-url", url, "-o", str(tmp_path / "s.csv")])
    assert result.exit_code == 1
    assert "without beamkit's plugin" in result.stderr
