"""`translate` and `sql` with default options, through the code that a GPU runs."""

from collections import Counter

import pytest
import transformers

from beamkit.kernels.gate import Kernel
from tests.support import tokenizers
from tests.support.commands import assert_same_rows
from tests.support.graphs import TapedGraphs
from tests.support.meta_gpu import MetaGpu, real_config
from tests.support.models import tiny_model
from tests.support.samples import NEWS, answer, leaning_to_a_query, translate

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning", "error:CUDA graphs are off")


@pytest.fixture
def interpreted(monkeypatch):
    """Call it to turn on Triton's kernels and graphs. It gives both's counts."""

    def turn_on():
        monkeypatch.setenv("BEAMKIT_KERNELS", "interpret")
        launches, fast = Counter(), Kernel.fast

        def counted(kernel, *args):
            joins = kernel.name == "paged_attention" and len(args[2]) > 1 and len(args[0]) != 9
            launches["behind a prefix" if joins else kernel.name] += 1
            return fast(kernel, *args)

        monkeypatch.setattr(Kernel, "fast", counted)
        return launches, TapedGraphs(monkeypatch)

    return turn_on


def test_the_interpreter_translates_a_file_as_a_cpu_does(marian_model, tmp_path, interpreted):
    expected = translate(marian_model[0], tmp_path / "cpu.jsonl", "--limit", 5)
    launches, graphs = interpreted()
    assert_same_rows(translate(marian_model[0], tmp_path / "gpu.jsonl", "--limit", 5), expected)
    assert set(launches) >= {"top_tokens", "follow_parents", "paged_attention", "activate"}
    assert graphs.replays > 3 * graphs.captures > 0


def test_the_interpreter_answers_sample_questions_as_a_cpu_does(tmp_path, interpreted):
    tokenizer, model = tokenizers.byte_level(), tmp_path / "model"
    tiny_model(
        "llama", model, tokenizer, leaning_to_a_query(tokenizer), max_position_embeddings=2048
    )
    expected = answer(model, tmp_path / "cpu.jsonl", limit=2)
    launches, graphs = interpreted()
    assert_same_rows(answer(model, tmp_path / "gpu.jsonl", limit=2), expected)
    assert launches["behind a prefix"] > launches["follow_parents"] > 0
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
    assert gpu.launches["graph"] > 3 * gpu.launches["_follow_parents"] > 0  # forward passes
