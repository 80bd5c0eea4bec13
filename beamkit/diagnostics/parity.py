"""A small comparison of an engine with `transformers.generate`. It downloads nothing."""

import random
from pathlib import Path
from typing import Any, NamedTuple

import torch
import transformers
from tokenizers import Tokenizer, models

from beamkit.engines.base import Engine
from beamkit.models.info import loading
from beamkit.params import BeamParams

_VOCAB = 96
_CONFIGS: dict[str, dict[str, Any]] = {
    "llama": {"hidden_size": 128, "intermediate_size": 96, "num_attention_heads": 2},
    "bart": {
        "d_model": 128,
        **{f"{side}_ffn_dim": 96 for side in ("encoder", "decoder")},
        **{f"{side}_attention_heads": 2 for side in ("encoder", "decoder")},
        "decoder_layers": 2,
    },
}
FAMILIES = tuple(_CONFIGS)
_SEARCHES = 6
# A GPU's attention kernels may round float32 to 10 bits.
TOLERANCE = 5e-3


class Parity(NamedTuple):
    searches: int
    equal: int  # searches whose whole n-best list has transformers' tokens
    score_difference: float

    @property
    def passed(self) -> bool:
        return self.equal == self.searches and self.score_difference < TOLERANCE


def save_random_model(family: str, folder: Path) -> Any:
    config = transformers.AutoConfig.for_model(
        family,
        vocab_size=_VOCAB,
        num_hidden_layers=2,
        max_position_embeddings=128,
        **_CONFIGS[family],
    )
    kind = "AutoModelForSeq2SeqLM" if config.is_encoder_decoder else "AutoModelForCausalLM"
    with torch.random.fork_rng([]), loading("a test model", "Reinstall transformers."):
        torch.default_generator.manual_seed(0)
        model = getattr(transformers, kind).from_config(config).eval()
        for weight in model.parameters():
            if weight.dim() == 2:  # at their usual size, every token would be as likely
                torch.nn.init.normal_(weight, std=0.1)
        model.save_pretrained(folder)
    words = models.WordLevel({f"w{token}": token for token in range(_VOCAB)}, "w0")
    transformers.PreTrainedTokenizerFast(tokenizer_object=Tokenizer(words)).save_pretrained(folder)
    return model


def compare(engine: Engine, model: Any) -> Parity:
    rng = random.Random(0)
    # Long enough that beams cross a KV block's edge.
    prompts = [rng.choices(range(3, _VOCAB), k=rng.randint(2, 40)) for _ in range(_SEARCHES)]
    params = BeamParams(beam_width=4, n_best=4, max_tokens=20, no_repeat_ngram_size=3)
    equal, difference = 0, 0.0
    for prompt, result in zip(prompts, engine.beam_search(prompts, params), strict=True):
        out = model.generate(
            ids := torch.tensor([prompt]),
            attention_mask=torch.ones_like(ids),
            pad_token_id=1,
            num_beams=params.beam_width,
            num_return_sequences=params.n_best,
            max_new_tokens=params.max_tokens,
            no_repeat_ngram_size=params.no_repeat_ngram_size,
            return_dict_in_generate=True,
            output_scores=True,
        )
        generated = out.sequences[:, 1 if model.config.is_encoder_decoder else len(prompt) :]
        lengths = (out.beam_indices >= 0).sum(1)
        expected = [row[:length].tolist() for row, length in zip(generated, lengths, strict=True)]
        equal += [one.token_ids for one in result.hypotheses] == expected
        for one, score in zip(result.hypotheses, out.sequences_scores.tolist(), strict=False):
            difference = max(difference, abs(one.score - score))
    return Parity(_SEARCHES, equal, difference)
