"""What a user is told, and what is checked, on a device that beamkit has not met."""

import warnings

import pytest
import torch

import beamkit
from beamkit.backends.cpu.linear import OneDnnLinear
from beamkit.backends.reference import groups
from beamkit.engines import precision
from beamkit.engines.embedded import startup
from beamkit.errors import UnsupportedError
from beamkit.kernels import gate
from beamkit.models.families import FAMILIES
from tests.support.parity import assert_parity, random_cases
from tests.support.tf32 import Tf32

CPU = torch.device("cpu")


@pytest.fixture(autouse=True)
def first_use():
    startup.failed_trial.cache_clear()
    startup._say_once.cache_clear()


def notes_of(*loads):
    with warnings.catch_warnings(record=True) as warned:
        warnings.simplefilter("always")
        engines = [load() for load in loads]
    return engines[-1], [str(one.message) for one in warned if one.category is UserWarning]


@pytest.mark.parametrize("family", FAMILIES)
def test_a_sound_device_passes_the_trial_of_every_family(family, monkeypatch):
    monkeypatch.setenv("BEAMKIT_KERNELS", "off")
    monkeypatch.setattr(groups, "_cpu_mixture", groups._mixture)  # as on a Mac's GPU
    dtypes = torch.float32, (torch.bfloat16, torch.float16)[len(family) % 2]
    assert [startup.failed_trial(CPU, dtype, family) for dtype in dtypes] == [None, None]


def test_a_device_that_lacks_an_operation_gives_way_to_the_cpu(chat_model, monkeypatch):
    """The meta device can compute nothing that is read back."""
    monkeypatch.setattr(torch.accelerator, "current_accelerator", lambda **_: torch.device("meta"))
    engine, notes = notes_of(lambda: beamkit.load(chat_model[0]))
    (note,) = notes
    assert "The device meta failed a check against the CPU" in note
    assert "The CPU is used instead" in note
    assert engine.setup.device == "cpu"
    assert_parity(engine, chat_model[1], random_cases(chat_model[1], 0, 3))
    with pytest.raises(UnsupportedError, match=r'meta failed a check.*Use `device="cpu"`'):
        beamkit.load(chat_model[0], device="meta")


@pytest.mark.parametrize("fault", ["numbers", "choice"])
def test_a_device_that_is_wrong_in_silence_fails_the_trial(fault, monkeypatch):
    monkeypatch.setenv("BEAMKIT_KERNELS", "off")
    if fault == "numbers":
        forward = OneDnnLinear.__call__
        monkeypatch.setattr(OneDnnLinear, "__call__", lambda *given: forward(*given) * 1.02)
    else:  # as a sort would that keeps only the upper half of a 64-bit key's bits
        key = "beamkit.search.candidates.rank_key"
        monkeypatch.setattr(key, lambda total, index: (4 * total).clamp(min=-1e6).long())
    assert "n-best lists equal" in startup.failed_trial(CPU, torch.float32, "llama")


def test_a_machine_without_the_tuned_kernels_is_told_once(chat_model, monkeypatch):
    monkeypatch.setattr(gate, "_cpu_suits", lambda: False)
    engine, notes = notes_of(*2 * [lambda: beamkit.load(chat_model[0], device="cpu")])
    (note,) = notes
    assert "The tuned kernels are off" in note
    assert "Linux on x86-64" in note
    assert_parity(engine, chat_model[1], random_cases(chat_model[1], 0, 3))
    startup._say_once.cache_clear()
    monkeypatch.setenv("BEAMKIT_KERNELS", "off")
    assert notes_of(lambda: beamkit.load(chat_model[0], device="cpu"))[1] == []


def test_a_gpu_on_windows_without_triton_gets_that_note_and_no_failure(monkeypatch):
    monkeypatch.setattr(gate, "_has_triton", lambda: False)
    assert "they need Triton" in gate.why_no_kernels(torch.device("cuda"))
    assert not startup.needs_trial(torch.device("cuda"))
    assert startup.needs_trial(torch.device("mps"))


@pytest.fixture
def tensor_cores(monkeypatch):
    seconds = {torch.float32: 8.0, torch.float16: 1.0}
    monkeypatch.setattr(precision, "has_tensor_cores", lambda device: True)
    monkeypatch.setattr(precision, "_product_seconds", lambda device, dtype: seconds[dtype])
    return seconds


def test_float32_by_default_comes_with_one_line_on_what_half_would_gain(chat_model, tensor_cores):
    engine, (note,) = notes_of(lambda: beamkit.load(chat_model[0]))
    assert engine.setup.dtype == "float32"
    assert 'With `dtype="float16"` this GPU multiplies 8.0x as fast' in note
    assert "\n" not in note
    for dtype in ("float32", "float16"):
        assert notes_of(lambda: beamkit.load(chat_model[0], dtype=dtype))[1] == []  # noqa: B023
    tensor_cores[torch.float16] = 7.0
    assert notes_of(lambda: beamkit.load(chat_model[0]))[1] == []


def test_float32_that_torch_rounds_to_tf32_is_announced(chat_model, tensor_cores):
    with Tf32():
        _, (note,) = notes_of(lambda: beamkit.load(chat_model[0], dtype="float32"))
    assert "round float32 products to TF32" in note
