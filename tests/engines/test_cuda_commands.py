"""Whole commands with default options on the GPU's back end, against the same on a CPU."""

import pytest
import torch

from beamkit.backends.cuda.workspace import Workspace
from tests.support import tokenizers
from tests.support.commands import assert_same_rows
from tests.support.graphs import TapedGraphs, references_as_kernels
from tests.support.models import tiny_model
from tests.support.samples import answer, leaning_to_a_query, translate

pytestmark = pytest.mark.filterwarnings("error:CUDA graphs are off", "error:The .* kernel failed")


@pytest.mark.parametrize("command", [translate, answer])
def test_a_gpu_gives_a_cpus_rows(command, marian_model, tmp_path, monkeypatch):
    model, tokenizer = marian_model[0], tokenizers.byte_level()
    if command is answer:
        model, generation = tmp_path / "model", leaning_to_a_query(tokenizer)
        tiny_model("llama", model, tokenizer, generation, max_position_embeddings=2048)
    expected = command(model, tmp_path / "cpu.jsonl", "--device", "cpu")
    if not torch.cuda.is_available():
        references_as_kernels(monkeypatch)
        TapedGraphs(monkeypatch)
    steps, launch = [], Workspace.launch
    monkeypatch.setattr(Workspace, "launch", lambda *given: steps.append(1) or launch(*given))
    for run in ("first", "from the cache"):
        assert_same_rows(command(model, tmp_path / f"{run}.jsonl"), expected)
    assert len(steps) > 10
