"""int8 and screening: near float32, and never dependent on a row's neighbours."""

import pytest
import torch

import beamkit
from beamkit import BeamParams
from beamkit.errors import UsageError
from beamkit.kernels.int8 import quantize_weight
from beamkit.models.int8 import Int8Linear, ScreenedHead
from beamkit.models.linear import Linear
from tests.support.models import tiny_model
from tests.support.parity import assert_parity, random_cases


@pytest.fixture
def parts():
    generator = torch.Generator().manual_seed(0)
    return [torch.randn(*shape, generator=generator) for shape in ((37, 96), (1003, 96), (1003,))]


def test_a_row_of_an_int8_product_depends_on_no_other(parts, with_and_without_kernels):
    x, weight, bias = parts
    x[1] *= 1000
    x[2] = 0
    project, exact = Int8Linear(Linear(weight, bias)), x @ weight.T + bias
    together = project(x)
    assert torch.equal(together, torch.cat([project(row[None]) for row in x]))
    assert ((together - exact).norm(dim=1) / exact.norm(dim=1)).max() < 0.02


def test_no_two_neighbouring_weights_can_overflow_16_bits(parts):
    whole = quantize_weight(torch.cat([parts[1], parts[1].sign(), torch.ones(1, 96)]))[0].int()
    assert 126 * 255 < (whole[:, 0::2] + whole[:, 1::2]).abs().max() * 255 < 2**15


def test_the_largest_inputs_and_weights_do_not_overflow(with_and_without_kernels):
    signs = torch.tensor([[1.0], [-1.0]])
    spikes = signs * (torch.arange(512) % 16 == 0)  # turned, they are all of one size
    for rows, product in ((signs.expand(2, 512), 512), (spikes, 32)):
        found = Int8Linear(Linear(rows))(rows).flatten() / product
        assert found.tolist() == pytest.approx([1, -1, -1, 1], rel=1e-5 if product == 512 else 0.01)


def test_a_few_huge_features_do_not_drown_the_rest(parts):
    x, weight, _ = parts
    x[:, ::32] *= 100
    weight[:, ::32] /= 100
    exact = x @ weight.T
    assert (Int8Linear(Linear(weight))(x) - exact).norm() / exact.norm() < 0.02


def test_screening_makes_the_best_logits_exact(parts):
    x, weight, bias = parts
    found, exact = ScreenedHead(Linear(weight, bias), 12)(x).topk(4), (x @ weight.T + bias).topk(4)
    assert torch.equal(found.indices, exact.indices)
    assert torch.allclose(found.values, exact.values, atol=1e-4)


def test_screening_the_whole_vocabulary_is_exact(tmp_path):
    model = tiny_model("bart", tmp_path)
    assert_parity(
        beamkit.load(tmp_path, device="cpu", screen=999), model, random_cases(model, 0, 8)
    )


@pytest.mark.parametrize("family", ["t5", "flan-t5", "marian", "qwen3", "gpt2", "gptj"])
def test_int8_stays_near_float32(family, tmp_path):
    tiny_model(family, tmp_path)
    params = BeamParams(beam_width=2, max_tokens=6, prefix=[5, 6, 7, 8, 9], forced_eos_token_id=2)
    exact, rough = (
        beamkit.load(tmp_path, device="cpu", dtype=name).beam_search([[4, 5, 6]], params)[0]
        for name in ("float32", "int8")
    )
    expected = exact.hypotheses[0].token_logprobs
    assert rough.hypotheses[0].token_logprobs == pytest.approx(expected, abs=0.3)
    assert rough.hypotheses[0].token_logprobs != expected


@pytest.mark.parametrize(
    "options",
    [{"engine": "vllm", "dtype": "int8"}, {"screen": 0}, {"screen": 8, "dtype": "float16"}],
)
def test_where_a_lossy_mode_cannot_apply_it_is_refused(chat_model, options):
    with pytest.raises(UsageError, match="screen"):
        beamkit.load(chat_model[0], **options)
