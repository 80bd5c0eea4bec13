"""`translate` and `sql` with default options, through the code that a GPU runs."""

import sqlite3
from collections import Counter

import pytest
import transformers

from beamkit.kernels.gate import Kernel
from tests.support import tokenizers
from tests.support.commands import EN_DE, assert_same_rows, beamkit, read_jsonl
from tests.support.graphs import TapedGraphs
from tests.support.meta_gpu import MetaGpu, real_config
from tests.support.models import tiny_model
from tests.support.tokenizers import SAMPLES

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning", "error:CUDA graphs are off")
NEWS, QUESTIONS, SHOP = (SAMPLES / n for n in ("news.en", "shop.questions.jsonl", "shop.sqlite"))


def translate(model, output, *options):
    beamkit("translate", NEWS, *EN_DE, "--model", model, "-o", output, *options)
    return read_jsonl(output)


def answer(model, output, limit=None):
    options = ("--limit", limit) if limit else ()
    beamkit("sql", QUESTIONS, "--db", SHOP, "--model", model, "-o", output, *options)
    rows = read_jsonl(output)
    assert len(rows) == len(read_jsonl(QUESTIONS)[:limit])
    for row in rows:
        assert sqlite3.connect(SHOP).execute(row["prediction"]).fetchall()
    return rows


def leaning_to_a_query(tokenizer):
    """A generation config. Random weights would never end a query by themselves."""
    tokens = tokenizer.encode("SELECT * FROM products;")
    pushes = [[tokens[max(0, at - 2) : at + 1], 9.0] for at in range(1, len(tokens))]
    return {"sequence_bias": [*pushes, [tokens[:1], 4.0], [tokens[-1:], 20.0], [[2], 30.0]]}


@pytest.fixture
def interpreted(monkeypatch):
    """Call it to turn on Triton's kernels and graphs. It gives both's counts."""

    def turn_on():
        monkeypatch.setenv("BEAMKIT_KERNELS", "interpret")
        launches, fast = Counter(), Kernel.fast

        def counted(kernel, *args):
            joins = kernel.name == "beam_attention" and args[-1] is not None and len(args[0]) != 36
            launches["behind a prefix" if joins else kernel.name] += 1
            return fast(kernel, *args)

        monkeypatch.setattr(Kernel, "fast", counted)
        return launches, TapedGraphs(monkeypatch)

    return turn_on


def test_the_interpreter_translates_a_file_as_a_cpu_does(marian_model, tmp_path, interpreted):
    expected = translate(marian_model[0], tmp_path / "cpu.jsonl", "--limit", 5)
    launches, graphs = interpreted()
    assert_same_rows(translate(marian_model[0], tmp_path / "gpu.jsonl", "--limit", 5), expected)
    assert set(launches) >= {"top_tokens", "beam_attention"}
    assert graphs.replays > 3 * graphs.captures > 0


def test_the_interpreter_answers_sample_questions_as_a_cpu_does(tmp_path, interpreted):
    tokenizer, model = tokenizers.byte_level(), tmp_path / "model"
    tiny_model(
        "llama", model, tokenizer, leaning_to_a_query(tokenizer), max_position_embeddings=2048
    )
    expected = answer(model, tmp_path / "cpu.jsonl", limit=2)
    launches, graphs = interpreted()
    assert_same_rows(answer(model, tmp_path / "gpu.jsonl", limit=2), expected)
    assert launches["behind a prefix"] > graphs.replays / 2
    assert graphs.replays > 3 * graphs.captures > 0


def save_without_weights(folder, family, tokenizer, generation):
    config = real_config(family, dtype="float32" if family == "marian" else "bfloat16")
    config.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    settings = transformers.GenerationConfig.from_model_config(config)
    settings.update(**generation)
    settings.save_pretrained(folder)
    return folder


def test_a_file_is_translated_at_opus_mts_size(tmp_path, monkeypatch):
    generation = {"bad_words_ids": [[1]], "renormalize_logits": True, "max_length": 512}
    tokenizer = tokenizers.marian(tmp_path / "pieces")
    model = save_without_weights(tmp_path / "model", "marian", tokenizer, generation)
    with MetaGpu(monkeypatch, len(tokenizer), eos_bias=0.5) as gpu:
        # Only the fused kernel makes logits up, and a search for a lost number goes without it.
        rows = translate(model, tmp_path / "out.jsonl", "--no-protect")
    assert [row["text"] for row in rows] == NEWS.read_text().splitlines()
    assert not any(row["error"] for row in rows)
    assert gpu.launches["graph"] > gpu.launches["_top_tokens"] > 10


def test_the_sample_questions_are_answered_at_a_7b_models_size(tmp_path, monkeypatch):
    tokenizer = tokenizers.byte_level()
    generation = leaning_to_a_query(tokenizer)
    model = save_without_weights(tmp_path / "model", "qwen2", tokenizer, generation)
    with MetaGpu(monkeypatch, len(tokenizer), most_shadowed=2**25) as gpu:
        answer(model, tmp_path / "out.jsonl")
    assert gpu.launches["graph"] > gpu.launches["_top_tokens"] / 2 > 5
