"""Starting the embedded engine: its device and precision, and what the user should know of them."""

import copy
import functools
import warnings
from dataclasses import replace

import torch

from beamkit.engines import parity, precision
from beamkit.engines.embedded.device import pick_device, prepare_kernels
from beamkit.engines.embedded.engine import EmbeddedEngine
from beamkit.engines.embedded.shortlist import Shortlists
from beamkit.engines.options import EngineOptions, dtype_name
from beamkit.errors import UnsupportedError, first_line
from beamkit.kernels.gate import why_no_kernels
from beamkit.models.ensemble import Ensemble, joint_info
from beamkit.models.families import check_supported, takes_general_path, within_reach
from beamkit.models.info import ModelInfo, generation_settings, load_info
from beamkit.models.int8 import check_available
from beamkit.models.packing import Packing
from beamkit.models.screening import HeadWithRows
from beamkit.models.weights import cache_entry, can_be_cached, convert, load_decoder

_SCREEN_IN_INT8 = 16


def needs_trial(device: torch.device) -> bool:
    """A CUDA GPU proves each kernel and graph as it uses them. ROCm only calls itself CUDA."""
    return device.type != "cpu" and (device.type != "cuda" or torch.version.hip is not None)


@functools.cache
def failed_trial(device: torch.device, dtype: torch.dtype, family: str) -> str | None:
    """How a tiny model of this family goes wrong on the device, if it does."""
    from beamkit.models.tiny import tiny_model

    model = tiny_model(family)
    info = ModelInfo(
        "a test model", model.config, generation_settings(model.generation_config), None
    )
    try:
        decoder = convert(copy.deepcopy(model).to(device, dtype))
        found = parity.compare(EmbeddedEngine(info, decoder, device, dtype, EngineOptions()), model)
    except Exception as error:  # an operation that the device lacks can raise anything
        return first_line(error).rstrip(".!")
    return None if found.passed else str(found)


def _working_device(info: ModelInfo, options: EngineOptions) -> torch.device:
    asked = options.device not in (None, "auto")
    # The lossy modes are a CPU's, so they choose it.
    device = pick_device("cpu" if options.lossy and not asked else options.device)
    if not needs_trial(device):
        return device
    family = "llama" if takes_general_path(info) else info.family  # it has the same attention
    # Only float32 shows a wrong choice of beams for what it is.
    for dtype in dict.fromkeys([torch.float32, precision.pick_dtype(options.dtype, device, info)]):
        if reason := failed_trial(device, dtype, family):
            name = dtype_name(dtype)
            failure = (
                f"The device {device.type} failed a check against the CPU in {name}: {reason}."
            )
            if asked:
                raise UnsupportedError(f"{failure} Use --device cpu.")
            warnings.warn(f"{failure} The CPU is used instead.", stacklevel=2)
            return torch.device("cpu")
    return device


@functools.cache
def _say_once(note: str) -> None:
    warnings.warn(note, stacklevel=2)


def _screen(info: ModelInfo, options: EngineOptions) -> int | None:
    """A third of int8's error in a language model is its head's, which is little of its work."""
    if options.dtype == "int8" and not (info.is_encoder_decoder or options.shortlist):
        return options.screen or _SCREEN_IN_INT8
    return options.screen


def start(info: ModelInfo, options: EngineOptions) -> EmbeddedEngine:
    members = [info, *map(load_info, options.ensemble)]
    for member in members:
        check_supported(member)
    members = list(map(within_reach, members))
    info = joint_info(members) if options.ensemble else members[0]
    device = _working_device(info, options)
    dtype = precision.pick_dtype(options.dtype, device, info)
    if options.lossy:
        check_available(device)
    if note := why_no_kernels(device):
        _say_once(note)
    packing = Packing.of(device, dtype, options.dtype == "int8", _screen(info, options))
    packing = replace(packing, for_shortlist=bool(options.shortlist))
    decoder, dtype = load_decoder(members[0], device, packing, options.lora), packing.dtype
    if others := [load_decoder(member, device, packing, None) for member in members[1:]]:
        decoder = Ensemble([decoder, *others], info.vocab_size)
    prepare_kernels(device, dtype, decoder)
    if dtype == torch.float32 and precision.has_tensor_cores(device):
        precision.comment_on_float32(info, device, chosen=options.dtype is not None)
    engine = EmbeddedEngine(info, decoder, device, dtype, options)
    if options.shortlist:
        if not isinstance(decoder.head, HeadWithRows):
            raise UnsupportedError(f"{info.name} caps its logits. Use --screen, not --shortlist.")
        cached = can_be_cached(device, packing, options.lora)
        entry = cache_entry(info, packing, options.lora) if cached else None
        engine.shortlists = Shortlists(
            info,
            decoder,
            options.shortlist,
            entry,
            lambda other: EmbeddedEngine(
                info, other, device, dtype, replace(options, max_rows=None)
            ),
        )
    return engine
