"""Starting real vLLM on a CPU, quickly and on loopback alone."""

import contextlib
import gc
import os
import sys

import beamkit
from tests.support.servers import serving

ENVIRONMENT = {
    "VLLM_ENABLE_V1_MULTIPROCESSING": "0",
    "VLLM_CPU_OMP_THREADS_BIND": "nobind",
    "VLLM_NO_USAGE_STATS": "1",
    "VLLM_HOST_IP": "127.0.0.1",
    "VLLM_LOGGING_LEVEL": "WARNING",
    "GLOO_SOCKET_IFNAME": "lo",
    "OMP_NUM_THREADS": "2",
}
SMALL = {
    "dtype": "float32",
    "enforce_eager": True,
    "block_size": 32,
    "kv_cache_memory_bytes": 2**26,
    "max_num_seqs": 32,
    "max_num_batched_tokens": 256,
}
# Kept for good: an engine that is collected takes the process groups of all others with it.
STOCK = []
ON_V2 = os.environ.get("VLLM_USE_V2_MODEL_RUNNER") == "1"


def set_environment():
    for name, value in ENVIRONMENT.items():
        os.environ.setdefault(name, value)


@contextlib.contextmanager
def engine(folder, lora=None, **arguments):
    with beamkit.load(folder, "vllm", lora=lora, vllm_args=SMALL | arguments) as loaded:
        yield loaded
    gc.collect()


def stock(folder, **arguments):
    """An `LLM` without the plugin."""
    from vllm import LLM

    STOCK.append(LLM(str(folder), **SMALL | arguments))
    return STOCK[-1]


def scheduler(loaded):
    return loaded.llm.llm_engine.engine_core.engine_core.scheduler


def worker(loaded):
    return loaded.llm.llm_engine.engine_core.engine_core.model_executor.driver_worker.worker


def used_blocks(loaded):
    pool = scheduler(loaded).kv_cache_manager.block_pool
    return pool.num_gpu_blocks - 1 - pool.get_num_free_blocks()  # one is the null block


def assert_nothing_held(loaded):
    """No block, group or row outlives its request."""
    core = loaded.llm.llm_engine.engine_core.engine_core
    while scheduler(loaded).has_requests() or core.batch_queue:
        loaded.llm.llm_engine.step()
    assert used_blocks(loaded) == 0
    assert not scheduler(loaded).groups
    assert not scheduler(loaded).requests
    assert worker(loaded).beams.running == 0
    runner = worker(loaded).model_runner
    assert not (runner.req_states.req_id_to_index if ON_V2 else runner.requests)


def server(log, *command):
    """Run `python -m *command` as a server on a free port, and give its URL."""
    for name, value in SMALL.items():
        flag = "--" + name.replace("_", "-")
        if flag not in command:
            command += (flag,) if value is True else (flag, str(value))
    return serving(log, [sys.executable, "-m", *command], VLLM_ENABLE_V1_MULTIPROCESSING="1")
