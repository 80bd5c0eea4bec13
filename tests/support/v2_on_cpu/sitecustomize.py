"""With this folder on PYTHONPATH, vLLM takes the GPU's code path on a CPU.

That is Model Runner V2, its kernels under Triton's interpreter, with async scheduling. Python
imports this module at start-up, so vLLM's own subprocesses get it too.
"""

import importlib.abc
import importlib.machinery
import os
import sys
from types import SimpleNamespace

from quick_interpreter import swap_once_in_a_launch

os.environ.update(
    TRITON_INTERPRET="1",
    VLLM_USE_V2_MODEL_RUNNER="1",
    VLLM_TARGET_DEVICE="cpu",
    CUDA_VISIBLE_DEVICES="",
)


def declare_a_cpu_backend(module):
    """vLLM turns Triton off on a CPU unless it lists a backend of that name."""
    idle = SimpleNamespace(is_active=lambda: False)
    module.backends["cpu"] = SimpleNamespace(driver=idle, compiler=None)


def keep_async_scheduling(module):
    platform = module.CpuPlatform
    adjust = platform.check_and_update_config

    def adjust_all_but_scheduling(config):
        adjust(config)
        config.scheduler_config.async_scheduling = True

    platform.check_and_update_config = staticmethod(adjust_all_but_scheduling)
    platform.uses_standalone_cpu_model_runner = staticmethod(lambda: False)


AFTER_IMPORT = {
    "triton.backends": declare_a_cpu_backend,
    "triton.runtime.interpreter": swap_once_in_a_launch,
    "vllm.platforms.cpu": keep_async_scheduling,
}


class Patcher(importlib.abc.MetaPathFinder):
    def find_spec(self, name, path, target=None):
        if name not in AFTER_IMPORT:
            return None
        spec = importlib.machinery.PathFinder.find_spec(name, path)
        execute = spec.loader.exec_module
        spec.loader.exec_module = lambda module: (execute(module), AFTER_IMPORT[name](module))
        return spec


sys.meta_path.insert(0, Patcher())
