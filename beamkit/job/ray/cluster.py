"""Starting or joining Ray, and sharing out its processors."""

import contextlib
import logging
import os
from collections.abc import Iterator
from typing import Any, NamedTuple
from unittest import mock

import psutil

from beamkit.engines.options import EngineOptions
from beamkit.errors import UnsupportedError, UsageError, first_line, import_extra
from beamkit.job.ray.local import ENVIRONMENT, local_ray
from beamkit.job.settings import RayOptions


class Shares(NamedTuple):
    """The number of workers, and what each one gets."""

    workers: int
    cpus: int
    gpus: int


def _cores() -> int:
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(allowed or 1, psutil.cpu_count(logical=False) or allowed or 1)


@contextlib.contextmanager
def connected(options: RayOptions) -> Iterator[Any]:
    """A Ray that this process has joined already is used as it is."""
    is_local = options.ray_address in (None, "local")
    with mock.patch.dict(os.environ, ENVIRONMENT if is_local else {}):
        ray = import_extra("ray", "ray")
        import_extra("ray.data", "ray")
    if ray.is_initialized():
        yield ray
    elif is_local:
        with local_ray(max(_cores(), options.workers or 1)):
            yield ray
    else:
        try:
            ray.init(options.ray_address, logging_level=logging.ERROR, log_to_driver=False)
        except (OSError, ValueError, RuntimeError) as error:
            raise UnsupportedError(
                f"Cannot join Ray at {options.ray_address}: {first_line(error)} Check "
                "`ray status`, or leave --ray-address out for workers on this machine."
            ) from error
        try:
            yield ray
        finally:
            ray.shutdown()


def shares(nodes: list[dict[str, float]], workers: int | None, engine: EngineOptions) -> Shares:
    """`nodes` are the resources of each machine. A worker has a GPU, or as many as vLLM spans."""
    if engine.device is not None and ":" in engine.device:
        raise UsageError("Ray gives each worker its GPU. Choose them with CUDA_VISIBLE_DEVICES.")
    nodes = [node for node in nodes if node.get("CPU", 0) >= 1]
    has_gpus = any(node.get("GPU") for node in nodes)
    gpus = 0
    if engine.device == "cuda" or (has_gpus and not engine.device and engine.engine != "remote"):
        gpus = int(engine.vllm_args.get("tensor_parallel_size", 1))
        gpus *= int(engine.vllm_args.get("pipeline_parallel_size", 1))

    def room(cpus: int) -> int:
        return sum(
            int(min(node["CPU"] // cpus, node.get("GPU", 0) // gpus if gpus else node["CPU"]))
            for node in nodes
        )

    workers = workers or max(room(1) if gpus else len(nodes), 1)
    if workers > room(1):
        need = f"{gpus} GPU{'s' * (gpus > 1)}" if gpus else "a CPU"
        raise UnsupportedError(
            f"Each of {workers} workers needs {need}, and Ray has room for {room(1)}. Lower "
            f"--workers{', or pass --device cpu' if gpus else ''}."
        )
    most = int(max(node["CPU"] for node in nodes))
    return Shares(workers, max(n for n in range(1, most + 1) if room(n) >= workers), gpus)
