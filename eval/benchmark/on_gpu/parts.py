"""Running each part of the report in a process of its own, which then has the whole GPU."""

import multiprocessing
import os
import traceback
from concurrent.futures import ProcessPoolExecutor
from importlib import import_module
from importlib.metadata import version


def processes(count):
    return ProcessPoolExecutor(count, multiprocessing.get_context("spawn"), quieten)


def quieten():
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()


def in_new_process(work, *arguments):
    with processes(1) as pool:
        return pool.submit(work, *arguments).result()


def machine(device):
    import torch

    name = torch.cuda.get_device_name(device) if device.startswith("cuda") else device
    libraries = ", ".join(f"{one} {version(one)}" for one in ("torch", "transformers"))
    return f"{name}, {len(os.sched_getaffinity(0))} cores; {libraries}."


def lines_of(part, device, small):
    """And whether the part passed."""
    lines = []
    try:
        for line in import_module(f"eval.benchmark.on_gpu.{part}").report(device, small):
            print(line, flush=True)
            lines.append(line)
    except Exception:
        print(failure := traceback.format_exc(), flush=True)
        return [*lines, "", "FAILED", "", "```", failure, "```"], False
    return lines, True
