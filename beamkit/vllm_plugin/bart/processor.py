"""What vLLM's multimodal registry needs to know of a source, to size and profile the encoder."""

from collections.abc import Mapping
from typing import Any

from vllm.inputs import mm_enc_dec_input
from vllm.multimodal.processing import (
    BaseDummyInputsBuilder,
    BaseProcessingInfo,
    EncDecMultiModalProcessor,
)

from beamkit.engines.vllm.inputs import SOURCE, SOURCE_FIELDS, source_item


class SourceInfo(BaseProcessingInfo):
    @property
    def longest(self) -> int:
        return int(self.get_hf_config().max_position_embeddings)

    def get_supported_mm_limits(self) -> Mapping[str, int | None]:
        return {SOURCE: 1}

    def get_mm_max_tokens_per_item(self, *args: Any, **kwargs: Any) -> Mapping[str, int]:
        return {SOURCE: self.longest}


class SourceDummies(BaseDummyInputsBuilder):
    def get_dummy_text(self, mm_counts: Mapping[str, int]) -> str:
        return ""

    def get_dummy_mm_data(self, *args: Any, **kwargs: Any) -> dict[str, Any]:
        return {}


class SourceProcessor(EncDecMultiModalProcessor):
    """Real prompts are built without it, so it only ever makes the longest source, to profile."""

    def create_encoder_prompt(self, prompt: list[int], mm_items: Any) -> list[int]:
        return prompt

    def _get_mm_fields_config(self, *args: Any, **kwargs: Any) -> Mapping[str, Any]:
        return SOURCE_FIELDS

    def _get_prompt_updates(self, *args: Any, **kwargs: Any) -> list[Any]:
        return []

    def get_dummy_mm_inputs(self, *args: Any, **kwargs: Any) -> Any:
        source = [0] * self.info.longest
        return mm_enc_dec_input(source_item(source, source), [0])

    def apply(self, *args: Any, **kwargs: Any) -> Any:
        return self.get_dummy_mm_inputs()
