"""Choosing between a kernel and its reference. A kernel runs only once it has proved itself."""

import contextlib
import functools
import importlib
import os
import platform
import sys
import warnings
from collections.abc import Callable, Iterable
from typing import Any, Generic, Literal, ParamSpec, TypeVar

import torch

from beamkit.errors import UsageError, first_line

Arguments = ParamSpec("Arguments")
Output = TypeVar("Output")
Examples = Callable[[torch.device], Iterable[tuple[Any, ...]]]
Backend = Literal["triton", "cpu"]

# interpret: Triton's kernels on a CPU too, which takes TRITON_INTERPRET=1.
SWITCH, _MODES = "BEAMKIT_KERNELS", ("auto", "off", "interpret")
_TOLERANCE = {torch.float32: 1e-4, torch.float16: 1e-2, torch.bfloat16: 6e-2}


@functools.cache
def _cpu_suits() -> bool:
    """The kernels are tiled for these registers, and borrow the threads of torch's libgomp."""
    vectors = torch.backends.cpu.get_cpu_capability()
    return (sys.platform, platform.machine()) == ("linux", "x86_64") and vectors.startswith("AVX")


def _backend_for(device: torch.device) -> Backend | None:
    if (mode := os.environ.get(SWITCH) or "auto") not in _MODES:
        raise UsageError(f"${SWITCH} must be one of {', '.join(_MODES)}; got {mode!r}.")
    if mode == "interpret" or (mode == "auto" and device.type == "cuda"):
        return "triton"
    return "cpu" if mode == "auto" and device.type == "cpu" and _cpu_suits() else None


@functools.cache
def _launcher(module: str, backend: Backend) -> Callable[..., Any]:
    package, _, name = module.rpartition(".")
    launch: Callable[..., Any] = importlib.import_module(f"{package}.{backend}.{name}").launch
    return launch


def float_types(device: torch.device) -> list[torch.dtype]:
    """Those to check a kernel in. The interpreter, which is NumPy, has no bfloat16."""
    native = device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
    return [torch.float32, torch.float16, *([torch.bfloat16] if native else [])]


def _tensors(value: Any) -> list[torch.Tensor]:
    if isinstance(value, list | tuple):
        return [tensor for item in value for tensor in _tensors(item)]
    return [value] if isinstance(value, torch.Tensor) else []


class Kernel(Generic[Arguments, Output]):
    """`examples` gives arguments to check with, the same at every call."""

    def __init__(
        self,
        reference: Callable[Arguments, Output],
        examples: Examples,
        backends: tuple[Backend, ...] = ("triton",),
    ):
        self.reference, self.examples, self.backends = reference, examples, backends
        self.name = reference.__name__.lstrip("_")
        self._trusted: dict[tuple[torch.device, Backend | None], bool] = {}

    def exists_for(self, device: torch.device) -> bool:
        return _backend_for(device) in self.backends

    def fast(self, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Output:
        device = _tensors(args[0])[0].device
        launch = _launcher(self.reference.__module__, _backend_for(device))
        # Triton launches on the current device, wherever its tensors are.
        with torch.cuda.device(device) if device.type == "cuda" else contextlib.nullcontext():
            output: Output = launch(*args, **kwargs)
        return output

    def check(self, device: torch.device) -> None:
        """Raises unless the kernel's results, and its edits in place, are the reference's."""
        for ours, theirs in zip(self.examples(device), self.examples(device), strict=True):
            fast: Any = self.fast
            reference: Any = self.reference
            pairs = _tensors([fast(*ours), ours]), _tensors([reference(*theirs), theirs])
            for found, expected in zip(*pairs, strict=True):
                close = _TOLERANCE.get(expected.dtype, 0)
                # Not torch.testing, whose first use spends seconds on imports.
                if found.shape != expected.shape or not found.allclose(
                    expected, close, close, True
                ):
                    raise RuntimeError("its results differ from its reference's")

    def runs_on(self, device: torch.device) -> bool:
        if (backend := _backend_for(device)) not in self.backends:
            return False
        if (device, backend) not in self._trusted:
            try:
                self.check(device)
                self._trusted[device, backend] = True
            except Exception as error:  # no Triton or Numba, no C compiler, or wrong numbers
                self._distrust(device, error)
        return self._trusted[device, backend]

    def takes(self, tensor: torch.Tensor) -> bool:
        """For the kernels that know only float32."""
        return tensor.dtype == torch.float32 and self.runs_on(tensor.device)

    def _distrust(self, device: torch.device, error: Exception) -> None:
        self._trusted[device, _backend_for(device)] = False
        warnings.warn(
            f"The {self.name} kernel failed on {device} ({first_line(error)}). Slower torch code "
            "runs instead.",
            stacklevel=2,
        )

    def __call__(self, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Output:
        device = _tensors(args[0])[0].device
        if self.runs_on(device):
            try:
                return self.fast(*args, **kwargs)
            except Exception as error:
                # Triton compiles each new shape afresh, before it is launched.
                if device.type == "cpu" or isinstance(error, torch.OutOfMemoryError):
                    raise
                self._distrust(device, error)
        return self.reference(*args, **kwargs)
