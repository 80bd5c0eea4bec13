"""Choosing between a kernel and its reference. A kernel runs only once it has proved itself."""

import importlib
import os
import warnings
from collections.abc import Callable, Iterable
from typing import Any, Generic, ParamSpec, TypeVar

import torch

from beamkit.errors import UsageError, first_line

Arguments = ParamSpec("Arguments")
Output = TypeVar("Output")
Examples = Callable[[torch.device], Iterable[tuple[Any, ...]]]

# auto: on CUDA. interpret: on a CPU too, which takes TRITON_INTERPRET=1.
SWITCH, _MODES = "BEAMKIT_KERNELS", ("auto", "off", "interpret")
_TOLERANCE = {torch.float32: 1e-4, torch.float16: 1e-2, torch.bfloat16: 6e-2}


def _wanted(device: torch.device) -> bool:
    if (mode := os.environ.get(SWITCH) or "auto") not in _MODES:
        raise UsageError(f"${SWITCH} must be one of {', '.join(_MODES)}; got {mode!r}.")
    return mode == "interpret" or (mode == "auto" and device.type == "cuda")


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

    def __init__(self, reference: Callable[Arguments, Output], examples: Examples):
        self.reference, self.examples = reference, examples
        self.name = reference.__name__.lstrip("_")
        self._trusted: dict[torch.device, bool] = {}

    def fast(self, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Output:
        module = importlib.import_module(f"{self.reference.__module__}_triton")
        output: Output = module.launch(*args, **kwargs)
        return output

    def check(self, device: torch.device) -> None:
        """Raises unless the kernel's results, and its edits in place, are the reference's."""
        for ours, theirs in zip(self.examples(device), self.examples(device), strict=True):
            fast: Any = self.fast
            reference: Any = self.reference
            pairs = _tensors([fast(*ours), ours]), _tensors([reference(*theirs), theirs])
            for found, expected in zip(*pairs, strict=True):
                close = _TOLERANCE.get(expected.dtype, 0)
                torch.testing.assert_close(found, expected, rtol=close, atol=close)

    def runs_on(self, device: torch.device) -> bool:
        if not _wanted(device):
            return False
        if device not in self._trusted:
            try:
                with _current(device):
                    self.check(device)
                self._trusted[device] = True
            except Exception as error:  # no Triton, no C compiler for it, or wrong numbers
                self._distrust(device, error)
        return self._trusted[device]

    def _distrust(self, device: torch.device, error: Exception) -> None:
        self._trusted[device] = False
        warnings.warn(
            f"The {self.name} kernel failed on {device} ({first_line(error)}). Its slower torch "
            "reference runs instead.",
            stacklevel=2,
        )

    def __call__(self, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Output:
        device = _tensors(args[0])[0].device
        if self.runs_on(device):
            try:
                with _current(device):
                    return self.fast(*args, **kwargs)
            except torch.OutOfMemoryError:
                raise
            except Exception as error:  # each new shape is compiled afresh, before it is launched
                self._distrust(device, error)
        return self.reference(*args, **kwargs)


def _current(device: torch.device) -> Any:
    """Triton launches on the current device, wherever its tensors are. -1 changes nothing."""
    return torch.cuda.device(device if device.type == "cuda" else -1)
