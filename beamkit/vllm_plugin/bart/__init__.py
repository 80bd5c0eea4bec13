"""BART and mBART for vLLM."""

from typing import Any

from vllm import ModelRegistry

from beamkit.engines.vllm.inputs import encoder_decoder_input
from beamkit.engines.vllm.setup import ENCODER_DECODERS
from beamkit.vllm_plugin.compat import frontend

_MODEL = "beamkit.vllm_plugin.bart.model:Bart"
_registered: set[str] = set()


def _source_input(renderer: Any, prompt: Any) -> Any:
    """vLLM would send a plain text to the decoder. For BART it belongs to the encoder."""
    if not _registered.intersection(renderer.model_config.architectures):
        return None
    source, given = prompt["encoder_prompt"], prompt["decoder_prompt"]
    tokens = source.get("prompt_token_ids") or ()
    limit = renderer.model_config.hf_config.max_position_embeddings
    if not 0 < len(tokens) <= limit:
        raise ValueError(f"The prompt has {len(tokens)} tokens, and BART takes 1 to {limit}.")
    renderer.validate_token_ids(tokens)
    start, opening = renderer.get_dec_start_token_id(), given["prompt_token_ids"] if given else []
    built = encoder_decoder_input(tokens, opening if opening[:1] == [start] else [start, *opening])
    if "prompt" in source:
        built["encoder_prompt"]["prompt"] = source["prompt"]
    return built


def install() -> None:
    for architecture in ENCODER_DECODERS:
        if architecture not in ModelRegistry.get_supported_archs():  # another plugin's stays
            ModelRegistry.register_model(architecture, _MODEL)
            _registered.add(architecture)
    frontend.hook_source_rendering(_source_input)
