"""The arguments that turn the plugin on. Imports no vLLM."""

from dataclasses import asdict, dataclass
from typing import Any

from beamkit.engines.options import EngineOptions
from beamkit.errors import UsageError

SCHEDULER = "beamkit.vllm_plugin.scheduler.make_scheduler"
WORKER = "beamkit.vllm_plugin.worker.Worker"
# Architectures for which the plugin brings a model class.
ENCODER_DECODERS = ("BartForConditionalGeneration", "MBartForConditionalGeneration")
_REVISIONS = {"revision", "tokenizer_revision"}
# Left alone on a CPU, vLLM takes most of the RAM and compiles for minutes.
CPU_DEFAULTS = {
    "dtype": "float32",
    "enforce_eager": True,
    "block_size": 32,
    "kv_cache_memory_bytes": 2**31,
}


@dataclass(frozen=True)
class PoolSizes:
    """The worker's preallocated state. `None` sizes it from vLLM's own limits."""

    state_slots: int | None = None
    state_width: int | None = None
    transition_slots: int | None = None

    def __post_init__(self) -> None:
        for name, value in asdict(self).items():
            if value is not None and (type(value) is not int or value < 1):
                raise UsageError(f"{name} must be a whole number, 1 or more; got {value!r}.")

    @staticmethod
    def of(vllm_config: Any) -> "PoolSizes":
        given = vllm_config.additional_config
        sizes = given.get("beamkit", {}) if isinstance(given, dict) else {}
        if unknown := sorted(set(sizes) - set(asdict(PoolSizes()))):
            raise UsageError(f"beamkit has no setting {unknown[0]!r} in additional_config.")
        return PoolSizes(**sizes)


def engine_args(sizes: PoolSizes = PoolSizes()) -> dict[str, Any]:
    args: dict[str, Any] = {"scheduler_cls": SCHEDULER, "worker_cls": WORKER}
    if given := {name: value for name, value in asdict(sizes).items() if value is not None}:
        args["additional_config"] = {"beamkit": given}
    return args


def chosen_arguments(options: EngineOptions) -> dict[str, Any]:
    """What the options ask of `vllm.LLM`. Two that disagree are refused: one would be ignored."""
    if options.revision is None and (names := sorted(_REVISIONS & options.vllm_args.keys())):
        raise UsageError(
            f"The vLLM argument {names[0]} would not reach beamkit's tokenizer, defaults and "
            "record of the run. Pass --revision instead."
        )
    fixed = {name: ("beamkit's plugin", value) for name, value in engine_args().items()} | {
        "dtype": ("--dtype", options.dtype),
        "revision": ("--revision", options.revision),
        "tokenizer_revision": ("--revision", options.revision),
        "max_num_seqs": ("--max-rows", options.max_rows),
        "kv_cache_memory_bytes": ("--memory-budget", options.memory_budget),
        "enable_lora": ("--lora", options.lora and True),
    }
    chosen = dict(options.vllm_args)
    for name, (origin, value) in fixed.items():
        if value is not None and chosen.setdefault(name, value) != value:
            raise UsageError(
                f"The vLLM argument {name}={chosen[name]!r} contradicts {origin}, which sets it to "
                f"{value!r}. Leave the argument out."
            )
    return chosen


def uses_plugin(vllm_config: Any) -> bool:
    return bool(vllm_config.scheduler_config.scheduler_cls == SCHEDULER)
