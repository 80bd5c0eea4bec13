"""The Triton kernels: against their references, and in whole searches against transformers."""

import dataclasses
import os
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest
import torch

import beamkit
from beamkit.kernels import registry
from beamkit.kernels.fp8 import fp8_product, has_fp8
from beamkit.kernels.gate import Kernel
from beamkit.kernels.ngrams import block_ngrams
from beamkit.kernels.prompts import prompt_attention
from beamkit.kernels.top_tokens import top_tokens
from tests.support import real_vllm
from tests.support.checkers import constrained_cases
from tests.support.models import tiny_model
from tests.support.parity import assert_parity, assert_same_results, random_cases

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
OF_TORCH = [prompt_attention, fp8_product]  # which have no form for a CPU
OWN = [one for one in registry.KERNELS if "triton" in one.backends and one not in OF_TORCH]
KERNELS = OWN + OF_TORCH * torch.cuda.is_available()


@pytest.fixture
def device(monkeypatch):
    """Where the kernels run: a GPU if there is one, and else the interpreter."""
    monkeypatch.setenv("BEAMKIT_KERNELS", "interpret")
    if torch.cuda.is_available():
        return torch.device("cuda:0")
    assert os.environ.get("TRITON_INTERPRET") == "1", "Run these with TRITON_INTERPRET=1."
    return torch.device("cpu")


@pytest.fixture
def launches(device, monkeypatch):
    assert all(kernel.runs_on(device) for kernel in OWN)
    seen, fast = Counter(), Kernel.fast
    monkeypatch.setattr(Kernel, "fast", lambda k, *args: seen.update([k.name]) or fast(k, *args))
    return seen


def plain_cases(model, count, most):
    """Without the settings that the fused kernel leaves to torch."""
    return [
        (prompt, dataclasses.replace(params, repetition_penalty=None))
        for prompt, params in random_cases(model, "kernels", 20 * count)
        if 1 < params.max_tokens <= most and params.beam_width <= 3
    ][:count]


@pytest.mark.parametrize("kernel", KERNELS, ids=lambda kernel: kernel.name)
def test_a_kernel_equals_its_reference(kernel, device):
    assert [*kernel.examples(device), *kernel.fp8_examples(device)]
    assert kernel.check(device) is None
    assert not has_fp8(device) or kernel.check(device, fp8=True) is None


def test_every_kernel_compiles_for_real_gpus():
    environment = {k: v for k, v in os.environ.items() if k != "TRITON_INTERPRET"}
    environment["BEAMKIT_KERNELS"] = "interpret"  # Triton's, though the examples are on the CPU
    script = Path(__file__).with_name("compile_for_gpu.py")
    printed = subprocess.check_output([sys.executable, script], env=environment, text=True)
    assert printed.split() == [one.name for one in OWN]


@pytest.mark.parametrize("value", [torch.nan, torch.inf])
def test_logits_that_are_no_distribution_are_reported(value, device):
    logits = torch.zeros(3, 100, device=device)
    logits[0, 70], logits[2] = value, -torch.inf
    arguments = logits, logits.new_ones(3), None, logits.new_zeros(3).bool(), None, 2
    for top in (top_tokens.fast(*arguments), top_tokens.reference(*arguments)):
        assert top.broken.tolist() == [True, False, True]
        assert top.token.tolist() == [[0, 0], [0, 1], [0, 0]]


@pytest.mark.parametrize("family", ["t5", "marian", "qwen2-window"])
def test_searches_on_the_kernels_equal_transformers(family, tmp_path, device, launches):
    generation = {"renormalize_logits": True, "bad_words_ids": [[1]]} if family == "marian" else {}
    model = tiny_model(family, tmp_path, generation=generation)
    engine = beamkit.load(tmp_path, "embedded", device=device, dtype="float32", max_rows=8)
    assert_parity(engine, model, plain_cases(model, 8, 6))
    assert set(launches) == {kernel.name for kernel in OWN} - {"copy_blocks"}


def test_masks_in_the_fused_kernel(chat_model, device, launches, monkeypatch):
    cases = [
        (prompt, dataclasses.replace(params, strategy=None, beam_width=2, n_best=2))
        for prompt, params in constrained_cases(3, 6, most=8)
        if not params.constraints.required_phrases
    ] + [("Gate", beamkit.BeamParams(beam_width=2, max_tokens=3))]
    engine = beamkit.load(chat_model[0], "embedded", device=device, dtype="float32")
    found = engine.beam_search(*zip(*cases, strict=True))
    monkeypatch.setenv("BEAMKIT_KERNELS", "off")
    assert_same_results(found, engine.beam_search(*zip(*cases, strict=True)))
    assert launches["top_tokens"]


def test_the_plugin_shares_the_kernels(tmp_path, launches):
    real_vllm.set_environment()
    model = tiny_model("llama", tmp_path)
    with real_vllm.engine(tmp_path) as engine:
        assert_parity(engine, model, plain_cases(model, 6, 6))
    assert set(launches) == {"top_tokens", "block_ngrams", "copy_blocks"}


@pytest.mark.parametrize("fault", [lambda *args: None, lambda *args: 1 / 0])
def test_a_kernel_that_fails_its_check_gives_way_with_a_warning(fault, device):
    kernel = Kernel(block_ngrams.reference, block_ngrams.examples)
    kernel.fast = fault
    found, expected = (list(kernel.examples(device))[1] for _ in range(2))
    with pytest.warns(UserWarning, match="block_ngrams kernel failed"):
        banned = kernel(*found)
    assert torch.equal(banned, block_ngrams.reference(*expected))
    assert (banned < 3).any()
