"""A request as vLLM's engine takes it: a prompt and sampling parameters."""

import hashlib
from collections.abc import Sequence
from typing import Any

import torch
import vllm
from vllm import SamplingParams
from vllm.inputs import mm_input, tokens_input
from vllm.multimodal.inputs import MultiModalFieldConfig, MultiModalKwargsItems, PlaceholderRange
from vllm.sampling_params import RequestOutputKind

from beamkit.engines.vllm import wire
from beamkit.models.info import ModelInfo
from beamkit.models.settings import ResolvedRequest
from beamkit.models.targets import GivenText
from beamkit.types import SearchSpec

# vLLM feeds encoders through its multimodal path alone, so a source is an item of this kind.
SOURCE = "source"
SOURCE_FIELDS = {"source_ids": MultiModalFieldConfig.batched(SOURCE)}


def source_item(source: Sequence[int], decoder_prompt: Sequence[int]) -> Any:
    ids = torch.tensor([source])
    return mm_input(
        prompt_token_ids=list(decoder_prompt),
        mm_kwargs=MultiModalKwargsItems.from_hf_inputs({"source_ids": ids}, SOURCE_FIELDS),
        mm_hashes={SOURCE: [hashlib.sha256(ids.numpy().tobytes()).hexdigest()]},
        mm_placeholders={SOURCE: [PlaceholderRange(offset=0, length=len(source))]},
    )


def encoder_decoder_input(source: Sequence[int], decoder_prompt: Sequence[int]) -> Any:
    return {
        "type": "enc_dec",
        "encoder_prompt": tokens_input(list(source)),
        "decoder_prompt": source_item(source, decoder_prompt),
    }


def engine_input(info: ModelInfo, resolved: ResolvedRequest, cache_salt: str | None = None) -> Any:
    if info.is_encoder_decoder:
        return encoder_decoder_input(resolved.tokens, resolved.spec.prompt_ids)
    return tokens_input(list(resolved.tokens), cache_salt=cache_salt)


def sampling_params(spec: SearchSpec, catalogue: str | None = None) -> Any:
    """To vLLM a search is one greedy request that stops for nothing but its length."""
    return SamplingParams(
        temperature=0,
        max_tokens=spec.max_tokens,
        ignore_eos=True,
        detokenize=False,
        watermarking=False,
        output_kind=RequestOutputKind.FINAL_ONLY,
        extra_args={wire.KEY: wire.encode_spec(spec, catalogue)},
        skip_clone=True,
    )


def scoring_input(info: ModelInfo, text: GivenText) -> tuple[Any, Any]:
    """The prompt and the parameters. Under its salt, the cache holds the context and no more."""
    shared = 0 if info.is_encoder_decoder else len(text.context)
    # From 0.35 on, vLLM reads its cache only as far as the first position that it is to score.
    needs_start = shared and vllm.__version_tuple__[:2] >= (0, 35)
    start = {"prompt_logprob_start": shared} if needs_start else {}
    params = SamplingParams(
        temperature=0,
        max_tokens=1,
        prompt_logprobs=0,
        skip_reading_prefix_cache=not shared,
        detokenize=False,
        watermarking=False,
        output_kind=RequestOutputKind.FINAL_ONLY,
        extra_args={wire.SHARED_KEY: b"%d" % shared},
        skip_clone=True,
        **start,
    )
    if info.is_encoder_decoder:
        return encoder_decoder_input(text.context, text.lead + text.target), params
    salt = hashlib.sha256(repr(text.context).encode()).hexdigest()
    return tokens_input([*text.context, *text.lead, *text.target], cache_salt=salt), params
