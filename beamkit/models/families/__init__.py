"""Each family maps transformers' weights onto `Decoder`. One is listed only with a parity test."""

from collections.abc import Callable
from typing import Any

from beamkit.errors import UnsupportedError
from beamkit.models.decoder import Decoder
from beamkit.models.families import bart, gpt, llama, t5
from beamkit.models.info import ModelInfo

FAMILIES: dict[str, Callable[[Any], Decoder]] = {
    "t5": t5.convert,
    "mt5": t5.convert,
    "umt5": t5.convert,
    "bart": bart.convert,
    "mbart": bart.convert,
    "marian": bart.convert,
    "m2m_100": bart.convert,
    "llama": llama.convert,
    "qwen2": llama.convert,
    "qwen3": llama.convert,
    "gpt2": gpt.convert_gpt2,
    "gptj": gpt.convert_gptj,
}


def check_supported(info: ModelInfo) -> None:
    if info.family not in FAMILIES:
        instead = "" if info.is_encoder_decoder else " vLLM may run it: try --engine vllm."
        raise UnsupportedError(
            f"{info.name} is of the family {info.family!r}, which the embedded engine does not "
            f"run. It runs {', '.join(FAMILIES)}.{instead}"
        )
    if info.facts.is_quantized:
        raise UnsupportedError(
            f"{info.name} is a quantized checkpoint, which the embedded engine does not run. "
            "Use the original weights, or --engine vllm."
        )
    if info.facts.rope_type == "longrope":
        raise UnsupportedError(
            f"{info.name} uses longrope, under which a row's result would depend on its batch. "
            "Try --engine vllm."
        )
