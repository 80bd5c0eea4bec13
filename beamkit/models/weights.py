"""A model as a `Network`. For the CPU kernels it is prepared once, then mapped from the cache."""

import os
import warnings
from importlib.metadata import version
from typing import Any, cast

import torch

from beamkit import cache
from beamkit.errors import first_line
from beamkit.models import stored
from beamkit.models.decoder import Decoder
from beamkit.models.descriptions import stamps, subject
from beamkit.models.families import FAMILIES, takes_general_path
from beamkit.models.info import ModelInfo
from beamkit.models.massive import mark_massive_inputs
from beamkit.models.memory import return_free_memory
from beamkit.models.network import Network
from beamkit.models.packing import Packing


def _unpacked(model: Any) -> Decoder:
    return FAMILIES[model.config.model_type](model.eval().requires_grad_(False))


@torch.no_grad()
def convert(model: Any) -> Decoder:
    """Take a transformers model apart into a `Decoder`. The model is unusable afterwards."""
    decoder: Decoder = Packing(model.dtype).in_memory(_unpacked(model))
    return decoder


def cache_entry(info: ModelInfo, packing: Packing, adapter: str | None) -> cache.Entry:
    from beamkit.kernels.cpu.processor import WIDTH

    sources = [info.revision, stamps(info.name), adapter and stamps(adapter)]
    code = [cache.code_digest("models", "kernels"), version("transformers"), torch.__version__]
    # In the variant, so that machines of both kinds can share a folder.
    variant = f"{packing}, panels of {WIDTH}" + (f", with {subject(adapter)}" if adapter else "")
    variant += ", general path" * takes_general_path(info)
    return cache.Entry(
        "model", subject(info.name), variant, cache.digest([sources, code, repr(packing)])
    )


def can_be_cached(device: torch.device, packing: Packing, adapter: str | None) -> bool:
    """An adapter on the hub cannot, since only the hub could say that it has not changed."""
    known = adapter is None or os.path.isdir(adapter)  # noqa: PTH112
    return known and cache.folder() is not None and packing.is_for_kernels(device)


@torch.no_grad()
def load_decoder(
    info: ModelInfo, device: torch.device, packing: Packing, adapter: str | None
) -> Network:
    is_general = takes_general_path(info)
    like = torch.empty(0, device=device, dtype=packing.dtype)

    def read() -> Any:
        from beamkit.models.checkpoint import read_checkpoint

        widens = device.type == "cpu" and packing.dtype == torch.float32
        model = read_checkpoint(info, packing.dtype, adapter, widens).to(device)
        if not is_general:
            unpacked = _unpacked(model)
            if packing.narrow == "int8" and not info.is_encoder_decoder:
                first = info.generation.get("bos_token_id", 0)
                mark_massive_inputs(unpacked, first if 0 <= first < info.input_vocab_size else 0)
            return unpacked
        from beamkit.models.general.trial import take_apart

        return take_apart(info, model.requires_grad_(False), like)

    found = None
    if can_be_cached(device, packing, adapter):
        entry = cache_entry(info, packing, adapter)
        try:
            found = entry.read_or_make(lambda file: stored.write(read(), packing.ready, file))
        except OSError as error:
            warnings.warn(
                f"{info.name} cannot be kept in {cache.folder()} ({first_line(error)}), so every "
                f"start prepares it again. Set {cache.VARIABLE} to another folder, or to off.",
                stacklevel=2,
            )
    parts: Any = stored.read(found) if found else packing.in_memory(read())
    return_free_memory()
    if not is_general:
        return cast(Decoder, parts)
    from beamkit.models.general.network import from_parts

    return from_parts(info.config, parts, like, torch.bfloat16 if packing.narrow_kv else None)
