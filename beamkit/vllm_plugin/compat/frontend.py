"""The frontends' private parts: prompts as vLLM renders them, and wrapping its methods."""

import functools
from collections.abc import Callable
from typing import Any

from vllm.tokenizers.registry import cached_tokenizer_from_config

from beamkit.errors import UnsupportedError
from beamkit.models.info import ModelInfo


def model_info(vllm_config: Any) -> ModelInfo:
    model = vllm_config.model_config
    return ModelInfo(
        name=model.model,
        config=model.hf_config,
        generation={k: v for k, v in model.try_get_generation_config().items() if v is not None},
        tokenizer=cached_tokenizer_from_config(model),
        context_cap=model.max_model_len,
    )


def wrap(owner: type, name: str, make: Callable[[Any], Any]) -> None:
    """Replace a method by `make(original)`, once, keeping its signature."""
    original = getattr(owner, name)
    if not getattr(original, "wrapped_by_beamkit", False):
        wrapper: Any = functools.wraps(original)(make(original))
        wrapper.wrapped_by_beamkit = True
        setattr(owner, name, wrapper)


def render(llm: Any, prompts: Any) -> list[Any]:
    return list(llm._preprocess_cmpl(prompts))


def prompt_tokens(rendered: Any) -> list[int]:
    """A rendered prompt's token ids: the source, for an encoder-decoder model."""
    if rendered["type"] == "enc_dec":
        if len(rendered["decoder_prompt"]["prompt_token_ids"]) > 1:
            raise UnsupportedError("Beam search takes no decoder_prompt. Use a prefix instead.")
        return list(rendered["encoder_prompt"]["prompt_token_ids"])
    if rendered["type"] != "token":
        raise UnsupportedError(
            f"beamkit's beam search takes text or token ids as a prompt, not {rendered['type']}."
        )
    return list(rendered["prompt_token_ids"])


def hook_source_rendering(build: Callable[[Any, Any], Any]) -> None:
    """`build(renderer, tokenized_prompt)` returns an engine input, or None to leave it to vLLM."""
    from vllm.renderers.base import BaseRenderer

    def blocking(original: Any) -> Any:
        return lambda self, prompt, **kwargs: (
            build(self, prompt) or original(self, prompt, **kwargs)
        )

    def awaiting(original: Any) -> Any:
        async def process(self: Any, prompt: Any, **kwargs: Any) -> Any:
            return build(self, prompt) or await original(self, prompt, **kwargs)

        return process

    wrap(BaseRenderer, "_process_enc_dec", blocking)
    wrap(BaseRenderer, "_process_enc_dec_async", awaiting)
