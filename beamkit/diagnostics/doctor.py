"""What is installed, what it runs on, and whether it gives the right beams there."""

import importlib.metadata
import importlib.util
import platform
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Literal, NamedTuple

import psutil
import torch

from beamkit.diagnostics import parity
from beamkit.engines.embedded.device import pick_device
from beamkit.engines.loader import load
from beamkit.engines.options import format_bytes
from beamkit.errors import BeamkitError, first_line
from beamkit.kernels.registry import kernels_for
from beamkit.types import VERSION

_PACKAGES = ("torch", "transformers", "datasets", "llguidance", "numba", "vllm", "triton", "ray")
# Small, so that the check can run beside a server that holds most of the GPU.
_VLLM_ARGS = {
    "kv_cache_memory_bytes": 2**26,
    "gpu_memory_utilization": 0.05,
    "max_num_seqs": 16,
    "max_num_batched_tokens": 256,
}


class Finding(NamedTuple):
    topic: Literal["version", "device", "kernel", "engine"]
    name: str
    detail: str
    status: Literal["ok", "absent", "failed"] = "ok"


def _versions() -> Iterator[Finding]:
    yield Finding("version", "beamkit", VERSION)
    yield Finding("version", "python", platform.python_version())
    for name in _PACKAGES:
        try:
            yield Finding("version", name, importlib.metadata.version(name))
        except importlib.metadata.PackageNotFoundError:
            yield Finding("version", name, "not installed", "absent")


def _devices() -> Iterator[Finding]:
    vectors, memory = torch.backends.cpu.get_cpu_capability(), psutil.virtual_memory().total
    threads = torch.get_num_threads()
    yield Finding("device", "cpu", f"{threads} threads, {vectors}, {format_bytes(memory)}")
    if (accelerator := torch.accelerator.current_accelerator(check_available=True)) is None:
        yield Finding("device", "accelerator", "torch finds none", "absent")
        return
    name = getattr(getattr(torch, accelerator.type), "get_device_name", lambda _: accelerator.type)
    for index in range(torch.accelerator.device_count()):
        yield Finding("device", f"{accelerator.type}:{index}", name(index))


def _kernels(name: str | None) -> Iterator[Finding]:
    try:
        device = pick_device(name)
    except BeamkitError:  # the engines' findings say so
        return
    for kernel in kernels_for(device):
        try:
            kernel.check(device)
            yield Finding("kernel", kernel.name, f"equals its reference on {device}")
        except Exception as error:
            yield Finding("kernel", kernel.name, first_line(error), "failed")


def _check(engine: str, family: str, device: str | None) -> Finding:
    name = f"{engine}, {family}"
    with tempfile.TemporaryDirectory() as folder:
        try:
            model = parity.save_random_model(family, Path(folder))
            arguments = _VLLM_ARGS if engine == "vllm" else None
            with load(folder, engine, device=device, dtype="float32", vllm_args=arguments) as own:
                found, place = parity.compare(own, model), own.setup.device
        except Exception as error:  # whatever is broken is the finding
            return Finding("engine", name, first_line(error), "failed")
    detail = (
        f"on {place}, {found.equal} of {found.searches} n-best lists equal transformers'; "
        f"scores differ by {found.score_difference:.0e}"
    )
    return Finding("engine", name, detail, "ok" if found.passed else "failed")


def examine(engine: str | None = None, device: str | None = None) -> Iterator[Finding]:
    """With `engine`, only that one is checked, and it must be there."""
    yield from _versions()
    yield from _devices()
    yield from _kernels(device)
    for name in [engine] if engine else ["embedded", "vllm"]:
        if not engine and name == "vllm" and importlib.util.find_spec("vllm") is None:
            yield Finding("engine", name, "not installed", "absent")
        else:
            yield from (_check(name, family, device) for family in parity.FAMILIES)
