"""Every kernel against its reference, and the tests of the GPU's back end, side by side."""

import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import torch

from beamkit.kernels.fp8 import has_fp8
from beamkit.kernels.registry import kernels_for

TESTS = "tests/engines/test_cuda_backend.py", "tests/engines/test_cuda_commands.py"
_PYTEST = sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider"


def _passed(tests):
    one_thread = os.environ | {"OMP_NUM_THREADS": "1"}
    done = subprocess.run([*_PYTEST, *tests], capture_output=True, text=True, env=one_thread)
    if done.returncode:
        raise AssertionError(done.stdout[-6000:] + done.stderr[-2000:])
    return int(re.search(r"(\d+) passed", done.stdout)[1])


def report(device, small):
    yield from ("## Checks", "")
    device = torch.empty(0, device=device).device
    fp8 = device.type == "cuda" and has_fp8(device)
    for kernel in (kernels := kernels_for(device)):
        kernel.check(device)
        if fp8:
            kernel.check(device, fp8=True)
    names = ", ".join(kernel.name for kernel in kernels)
    yield f"- These kernels equal their references{', in FP8 too' * fp8}: {names}."
    listed = subprocess.check_output([*_PYTEST, "--collect-only", *TESTS], text=True)
    tests = [line for line in listed.splitlines() if "::" in line][: 2 if small else None]
    # Most of their time is Triton's, compiling for each tiny model.
    count = min(len(os.sched_getaffinity(0)), len(tests), 12)
    with ThreadPoolExecutor(count) as pool:
        passed = sum(pool.map(_passed, (tests[at::count] for at in range(count))))
    yield f"- {passed} tests passed, of {' and '.join(f'`{name}`' for name in TESTS)}."
