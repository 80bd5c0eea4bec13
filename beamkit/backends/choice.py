"""Which back end serves a device."""

import torch

from beamkit.backends.base import Backend
from beamkit.backends.cpu.backend import CpuBackend
from beamkit.backends.cuda.backend import CudaBackend
from beamkit.backends.reference.backend import ReferenceBackend
from beamkit.kernels.gate import is_accelerator


def backend_for(device: torch.device) -> type[Backend]:
    """A GPU without Triton, or on which a kernel fails its check, runs plain torch."""
    if CudaBackend.runs_on(device):
        return CudaBackend
    return ReferenceBackend if is_accelerator(device) else CpuBackend
