"""Loading a model's weights, and a LoRA adapter's, as a `Decoder`."""

import dataclasses
from collections.abc import Callable
from typing import Any

import torch
from torch import nn
from transformers import AutoModelForCausalLM, AutoModelForSeq2SeqLM

from beamkit.errors import ModelError
from beamkit.models.decoder import Decoder
from beamkit.models.families import FAMILIES
from beamkit.models.info import ModelInfo, loading
from beamkit.models.int8 import Int8Linear, ScreenedHead
from beamkit.models.linear import Linear, replace_modules
from beamkit.models.norm import fuse_norms

_LORA_REMEDY = "Pass --lora with a PEFT LoRA adapter that was trained on this model."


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


@torch.no_grad()
def convert(model: Any) -> Decoder:
    """Take a transformers model apart into a `Decoder`. The model is unusable afterwards."""
    fuse_norms(model.eval().requires_grad_(False))
    return FAMILIES[model.config.model_type](model)


def load_decoder(
    info: ModelInfo, device: torch.device, dtype: torch.dtype, adapter: str | None
) -> Decoder:
    loader = AutoModelForSeq2SeqLM if info.is_encoder_decoder else AutoModelForCausalLM
    with loading(info.name):
        model, report = loader.from_pretrained(
            info.name, revision=info.revision, dtype=dtype, output_loading_info=True
        )
    # transformers fills the gaps with random numbers. A missing logits bias is just zero.
    if missing := sorted(set(report["missing_keys"]) - {"final_logits_bias"}):
        raise ModelError(
            f"{info.name} lacks {len(missing)} of the weights needed to generate text, such as "
            f"{missing[0]}. Pass --model with a checkpoint that was saved whole, with its head."
        )
    if adapter is not None:
        model = _merge_adapter(model, adapter)
    return convert(model.to(device))


def _with_projections(part: Any, change: Callable[[Linear], nn.Module]) -> Any:
    if isinstance(part, Linear):
        return change(part)
    if isinstance(part, list):
        return [_with_projections(item, change) for item in part]
    if isinstance(part, nn.Module):
        replace_modules(part, Linear, change)
    elif dataclasses.is_dataclass(part) and not isinstance(part, type):
        fields = {name: _with_projections(value, change) for name, value in vars(part).items()}
        return dataclasses.replace(part, **fields)
    return part


@torch.no_grad()
def approximated(decoder: Decoder, int8: bool, screen: int | None) -> Decoder:
    """`decoder` with the lossy modes that are asked for."""
    if screen is not None:
        assert isinstance(decoder.head, Linear)
        decoder = dataclasses.replace(decoder, head=ScreenedHead(decoder.head, screen))
    return _with_projections(decoder, Int8Linear) if int8 else decoder
