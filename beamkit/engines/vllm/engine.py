"""The `Engine` over a vLLM `LLM` that runs the plugin."""

import dataclasses
from collections.abc import Iterable, Iterator
from typing import Any

from vllm import LLM, ModelRegistry
from vllm.lora.request import LoRARequest
from vllm.platforms import current_platform

from beamkit.engines.base import Engine, EngineSetup, hypothesis
from beamkit.engines.options import EngineOptions
from beamkit.engines.vllm.client import Submission, search
from beamkit.engines.vllm.setup import CPU_DEFAULTS, ENCODER_DECODERS, chosen_arguments
from beamkit.errors import BeamkitError, ModelError, RowError, UnsupportedError, first_line
from beamkit.models.info import ModelInfo
from beamkit.models.settings import Job, resolve
from beamkit.models.weights import lora_config
from beamkit.params import BeamParams
from beamkit.types import Request, Result, SearchSpec

_LORA_RANKS = (8, 16, 32, 64, 128, 256, 320, 512)


def runs(info: ModelInfo) -> bool:
    known = ENCODER_DECODERS if info.is_encoder_decoder else ModelRegistry.get_supported_archs()
    return any(name in known for name in info.config.architectures or ())


def _llm_arguments(info: ModelInfo, options: EngineOptions) -> dict[str, Any]:
    arguments: dict[str, Any] = {"max_model_len": -1, "skip_tokenizer_init": not info.tokenizer}
    if current_platform.is_cpu():
        arguments |= CPU_DEFAULTS
    if options.lora is not None:
        config = lora_config(options.lora)
        rank = max([config.r, *config.rank_pattern.values()])
        fitting = min((size for size in _LORA_RANKS if size >= rank), default=rank)
        arguments["max_lora_rank"] = fitting
    return arguments | chosen_arguments(options)


class VllmEngine(Engine):
    def __init__(self, info: ModelInfo, llm: Any, lora: str | None = None):
        config = llm.llm_engine.vllm_config
        dtype = str(config.model_config.dtype).removeprefix("torch.")
        super().__init__(
            dataclasses.replace(info, context_cap=config.model_config.max_model_len),
            EngineSetup("vllm", current_platform.device_type, dtype, lora),
        )
        self.llm = llm
        self._lora = None if lora is None else LoRARequest("beamkit", 1, lora)
        self._rows = config.scheduler_config.max_num_seqs

    @classmethod
    def start(cls, info: ModelInfo, options: EngineOptions) -> "VllmEngine":
        if info.is_encoder_decoder and not runs(info):
            raise UnsupportedError(
                f"vLLM cannot run {info.name}, of the family {info.family!r}: its only "
                "encoder-decoder models are BART and mBART. Use --engine embedded."
            )
        if info.is_encoder_decoder and options.lora is not None:
            raise UnsupportedError("BART takes no LoRA adapter on vLLM. Use --engine embedded.")
        if options.device not in (None, "auto", current_platform.device_type):
            raise UnsupportedError(
                f"This vLLM runs on {current_platform.device_type!r}, not {options.device!r}. Pick "
                "a GPU with CUDA_VISIBLE_DEVICES, or use --engine embedded."
            )
        try:
            llm = LLM(info.name, **_llm_arguments(info, options))
        except BeamkitError:
            raise
        except Exception as error:
            raise ModelError(
                f"vLLM could not start with {info.name}: {first_line(error)} Change its settings "
                "with --vllm-arg, or use --engine embedded."
            ) from error
        return cls(info, llm, options.lora)

    def check(self, params: BeamParams) -> SearchSpec:
        spec = super().check(params)
        if spec.beam_width > self._rows:
            raise UnsupportedError(
                f"A beam of {spec.beam_width} is wider than vLLM's batch of {self._rows} rows. "
                "Raise --max-rows."
            )
        return spec

    def _submission(self, request: Request) -> Submission:
        try:
            job: Job | RowError = resolve(self.info, request.prompt, request.params)
        except BeamkitError as error:
            job = RowError(str(error))
        return Submission(request.id, job, self._lora)

    def run(self, requests: Iterable[Request | None]) -> Iterator[Result]:
        submissions = (self._submission(request) if request else None for request in requests)
        for own, answer in search(self.llm, self.info, submissions, 2 * self._rows):
            if isinstance(answer, RowError) or isinstance(own.job, RowError):
                yield Result(own.id, [], str(answer))
            else:
                yield Result(own.id, [hypothesis(self.info, own.job.spec, path) for path in answer])

    def close(self) -> None:
        self.llm.llm_engine.engine_core.shutdown()
