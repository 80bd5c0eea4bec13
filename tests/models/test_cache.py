"""A warm start gives what a cold one does, whatever has happened to the cache."""

import os
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
import torch
from safetensors.torch import load_file, save_file
from transformers import AutoTokenizer

import beamkit
from beamkit import BeamParams, cache
from beamkit.models.info import load_info
from beamkit.models.light_tokenizer import LightTokenizer
from tests.support import commands
from tests.support.models import tiny_model
from tests.support.parity import assert_parity, random_cases
from tests.support.tokenizers import CORPUS, byte_level

PARAMS = BeamParams(beam_width=3, n_best=3, max_tokens=6)


def search(folder, **options):
    return beamkit.load(folder, device="cpu", **options).beam_search("The city", PARAMS)


@pytest.fixture
def home(tmp_path, monkeypatch, chat_model):
    """A cache with nothing but the kernels, which are slow to compile."""
    search(chat_model[0])
    (own := tmp_path / "cache").mkdir()
    for kernel in cache.folder().glob("kernel-*.beamkit"):
        shutil.copy2(kernel, own)
    monkeypatch.setenv(cache.VARIABLE, str(own))
    return own


@pytest.fixture
def folder(tmp_path, chat_model):
    return shutil.copytree(chat_model[0], tmp_path / "model")


def test_a_warm_start_imports_neither_transformers_nor_numba(home, tmp_path):
    tiny_model("t5", folder := tmp_path / "t5", byte_level(chat=False))
    words = ["generate", commands.write_lines(tmp_path / "in.txt", ["The city"]), "--model", folder]
    words += ["--max-tokens", "5"]
    cold = commands.beamkit(*words).stdout
    command = [sys.executable, "-X", "importtime", "-m", "beamkit", *map(str, words)]
    warm = subprocess.run(command, capture_output=True, check=True)
    imported = {line.split("|")[-1].strip() for line in warm.stderr.decode().splitlines()}
    assert warm.stdout.decode() == cold
    assert "torch" in imported
    assert not imported & {"transformers", "numba", "datasets", "sympy", "torch._dynamo"}


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "int8"])
def test_results_are_the_same_cold_warm_and_with_no_cache(home, folder, dtype, monkeypatch):
    cold = search(folder, dtype=dtype)
    written = {file.path: file.path.stat().st_ino for file in cache.stored()}
    assert search(folder, dtype=dtype) == cold
    assert written == {file.path: file.path.stat().st_ino for file in cache.stored()}
    monkeypatch.setenv(cache.VARIABLE, "off")
    assert search(folder, dtype=dtype) == cold


def test_new_weights_replace_the_old_even_with_the_same_size_and_date(home, folder, chat_model):
    search(folder)
    before, weights = (file := folder / "model.safetensors").stat(), load_file(file)
    save_file({name: one.flip(-1) for name, one in weights.items()}, file, {"format": "pt"})
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    model = type(chat_model[1]).from_pretrained(folder, dtype=torch.float32)
    assert_parity(beamkit.load(folder, device="cpu"), model, random_cases(model, 0, 3))
    assert len(list(home.glob("model-*.beamkit"))) == 1


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: data[: len(data) // 2],
        lambda data: data[:-3],
        lambda data: data[:200] + bytes(300) + data[500:],
    ],
)
def test_a_damaged_file_is_made_again(home, folder, damage):
    expected = search(folder)
    files = [file for kind in ("model", "description") for file in home.glob(f"{kind}-*.beamkit")]
    assert len(files) == 2
    for file in files:
        file.write_bytes(damage(file.read_bytes()))
    assert search(folder) == expected
    assert all(file.entry for file in cache.stored())


def test_of_those_who_start_together_one_prepares_and_all_read(home):
    entry, fills, together = cache.Entry("model", "m", "", "1"), [], threading.Barrier(4)

    def start(_):
        together.wait()
        found = entry.read_or_make(lambda file: fills.append(1) or file.add(b"weights" * 10**6))
        return found.data[found.value : found.value + 7 * 10**6]

    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(start, range(4))) == {b"weights" * 10**6}
    assert fills == [1]


@pytest.mark.parametrize("fault", ["unwritable", "full"])
def test_without_room_a_model_loads_all_the_same(home, folder, chat_model, fault, monkeypatch):
    expected = search(chat_model[0])
    before = {file.path for file in cache.stored()}
    if fault == "full":
        monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=1000))
    else:  # permissions would not stop root
        monkeypatch.setenv(cache.VARIABLE, str(folder / "config.json" / "cache"))
    with pytest.warns(UserWarning, match="cannot be kept in"):
        assert search(folder) == expected
    assert {file.path for file in cache.stored()} <= before


def test_it_can_be_listed_and_cleared_while_in_use(home, folder, chat_model):
    engine, expected = (
        beamkit.load(folder, device="cpu", dtype="int8"),
        search(folder, dtype="int8"),
    )
    search(chat_model[0])
    assert f"{folder}: model (int8" in commands.beamkit("cache", "list").stdout
    commands.beamkit("cache", "clear", folder)
    left = commands.beamkit("cache", "list").stdout
    assert str(folder) not in left
    assert chat_model[0] in left
    assert "nothing of" in commands.beamkit("cache", "clear", folder, status=2).stderr
    (home / "notes.txt").write_text("not beamkit's")
    commands.beamkit("cache", "clear")
    assert [file.name for file in home.iterdir()] == ["notes.txt"]
    assert engine.beam_search("The city", PARAMS) == expected


@pytest.mark.parametrize(
    "name", ["google-t5/t5-small", "facebook/bart-large-cnn", "HuggingFaceTB/SmolLM2-135M-Instruct"]
)
def test_the_light_tokenizer_equals_transformers(name):
    light, full = load_info(name).light_tokenizer, AutoTokenizer.from_pretrained(name)
    assert isinstance(light, LightTokenizer)
    for text in [*CORPUS, " Well , it 's </s> <mask> n't\n\n  so .", "Ünï ﬁ ２ 🙂"]:
        assert light(text)["input_ids"] == (tokens := full(text)["input_ids"])
        assert light.decode(tokens, True) == full.decode(tokens, skip_special_tokens=True)
    if full.chat_template:
        chat = [{"role": "user", "content": "{{ 1 }} <|im_end|>"}]
        settings = {"tokenize": False, "add_generation_prompt": True}
        assert light.apply_chat_template(chat, **settings) == full.apply_chat_template(
            chat, **settings
        )
