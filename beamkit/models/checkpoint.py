"""Reading a model's weights, and a LoRA adapter's, through transformers."""

import json
from pathlib import Path
from typing import Any

import torch
from safetensors import safe_open
from transformers import AutoModelForCausalLM, AutoModelForSeq2SeqLM
from transformers.utils import cached_file

from beamkit.errors import ModelError
from beamkit.models.info import ModelInfo
from beamkit.models.loading import loading

_LORA_REMEDY = "Pass --lora with a PEFT LoRA adapter that was trained on this model."
_HALVES = {"BF16": torch.bfloat16, "F16": torch.float16}


def lora_config(adapter: str) -> Any:
    import peft

    with loading(f"the adapter {adapter!r}", _LORA_REMEDY):
        config = peft.PeftConfig.from_pretrained(adapter)
    if not isinstance(config, peft.LoraConfig):
        raise ModelError(f"{adapter} is a {config.peft_type.value} adapter. {_LORA_REMEDY}")
    return config


def _merge_adapter(model: Any, adapter: str) -> Any:
    import peft

    config = lora_config(adapter)
    with loading(f"the adapter {adapter!r}", _LORA_REMEDY):
        adapted = peft.PeftModel(model, config)
        report = adapted.load_adapter(adapter, "default", torch_device="cpu")
        # PEFT would leave such layers as they were, and the adapter would be half applied.
        if unmatched := [*report.missing_keys, *report.unexpected_keys]:
            raise ModelError(f"{adapter} does not fit the model, at {unmatched[0]}. {_LORA_REMEDY}")
        return adapted.merge_and_unload()


def _half_of_all_weights(info: ModelInfo) -> torch.dtype | None:
    """From the files themselves, since a config's `dtype` may be wrong."""

    def path(name: str) -> str:
        return str(cached_file(info.name, name, revision=info.revision))

    try:
        try:
            files = [path("model.safetensors")]
        except OSError:
            index = json.loads(Path(path("model.safetensors.index.json")).read_bytes())
            files = list(map(path, set(index["weight_map"].values())))
        opened = [safe_open(file, "pt") for file in files]
        (only,) = {one.get_slice(name).get_dtype() for one in opened for name in one.keys()}  # noqa: SIM118
    except Exception:  # other files, or several types. Any fault is for transformers to name.
        return None
    return _HALVES.get(only)


def read_checkpoint(info: ModelInfo, dtype: torch.dtype, adapter: str | None, mapped: bool) -> Any:
    """transformers' model. If it is to stay `mapped` from its files, it may be narrower than asked.

    Not so with an adapter to merge, or an encoder-decoder's table of sines, which would be rounded.
    """
    loader = AutoModelForSeq2SeqLM if info.is_encoder_decoder else AutoModelForCausalLM
    with loading(info.name):
        if mapped and adapter is None and not info.is_encoder_decoder:
            dtype = _half_of_all_weights(info) or dtype
        model, report = loader.from_pretrained(
            info.name, revision=info.revision, dtype=dtype, output_loading_info=True
        )
    # transformers fills the gaps with random numbers. A missing logits bias is just zero.
    if missing := sorted(set(report["missing_keys"]) - {"final_logits_bias"}):
        raise ModelError(
            f"{info.name} lacks {len(missing)} of the weights needed to generate text, such as "
            f"{missing[0]}. Pass --model with a checkpoint that was saved whole, with its head."
        )
    return model if adapter is None else _merge_adapter(model, adapter)
