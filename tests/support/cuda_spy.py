"""Start vLLM's engine in each way that beamkit does, and print who had asked about CUDA by then.

    python -m tests.support.cuda_spy MODEL PROMPTS OUTPUT

To beamkit, torch looks like a CUDA build. Its driver is a stand-in that notes its callers.
"""

import contextlib
import importlib.abc
import importlib.machinery
import json
import multiprocessing.process
import os
import sys
import traceback

import torch

asked = []


def driver(*_):
    asked.append("".join(traceback.format_stack(limit=8)))
    return 0


def is_available():
    """As a CUDA build's, which asks the driver unless it has been told to ask NVML."""
    if os.environ.get("PYTORCH_NVML_BASED_CUDA_CHECK") != "1":
        driver()
    return False


def called_by_beamkit():
    """Of the function that calls this one, or of this one if it stands in for torch's."""
    frame = sys._getframe(1)
    frame = frame.f_back if frame.f_globals["__name__"] == __name__ else frame
    return frame.f_globals["__name__"].startswith(("beamkit.", "eval."))


def watch(owner, name):
    """vLLM's import makes some of these harmless, but beamkit must not count on coming after it."""
    original = getattr(owner, name)

    def watched(*args, **kwargs):
        if called_by_beamkit():
            driver()
        return original(*args, **kwargs)

    setattr(owner, name, watched)


class PretendGpu(importlib.abc.MetaPathFinder):
    """So that `auto` chooses vLLM. Importing that module now would import vLLM too early."""

    def find_spec(self, name, path, target=None):
        if name != "beamkit.engines.vllm.support":
            return None
        spec = importlib.machinery.PathFinder.find_spec(name, path)
        execute = spec.loader.exec_module
        spec.loader.exec_module = lambda m: (execute(m), setattr(m, "has_gpu", lambda: True))
        return spec


class Forking(BaseException):
    pass


def main(model, prompts, output):
    found, start = {}, multiprocessing.process.BaseProcess.start
    os.environ.pop("PYTORCH_NVML_BASED_CUDA_CHECK", None)  # set by vLLM, in the test's process
    torch.cuda.is_available, torch.cuda._lazy_init = is_available, driver
    torch.backends.cuda.is_built = called_by_beamkit
    for name in ("is_available", "device_count", "current_device", "get_device_properties"):
        watch(torch.cuda, name)
    for name in ("is_available", "device_count", "current_accelerator"):
        watch(torch.accelerator, name)
    sys.meta_path.insert(0, PretendGpu())
    torch.cuda.is_available()
    found["a plain question"] = [asked.pop()]

    def run(name, work, whole=False):
        def noting(process):
            if process.name.startswith("EngineCore"):
                found[name] = asked.copy()
                if not whole:
                    raise Forking
            start(process)

        asked.clear()
        multiprocessing.process.BaseProcess.start = noting
        with contextlib.suppress(Forking, SystemExit):
            work()

    from beamkit.cli.app import app

    run("generate", lambda: app(["generate", prompts, "--model", model, "-o", output]), whole=True)

    from beamkit.engines.options import EngineOptions
    from beamkit.models.info import load_info
    from eval.mlperf.system import start_without_reuse

    run("mlperf", lambda: start_without_reuse(load_info(model), EngineOptions()))
    run("doctor", lambda: app(["doctor"]))
    print(json.dumps(found))


if __name__ == "__main__":
    main(*sys.argv[1:])
