"""Choosing between a kernel and its reference. A kernel runs only once it has proved itself."""

import contextlib
import functools
import importlib
import importlib.util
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
# The two may round a value either way, and FP8's values lie an eighth apart.
_TOLERANCE[torch.float8_e4m3fn] = 0.13


@functools.cache
def _cpu_suits() -> bool:
    """The kernels are tiled for these registers, and borrow the threads of torch's libgomp."""
    vectors = torch.backends.cpu.get_cpu_capability()
    return (sys.platform, platform.machine()) == ("linux", "x86_64") and vectors.startswith("AVX")


@functools.cache
def _has_triton() -> bool:
    """torch brings Triton along on Linux alone. There its absence is a fault, and is reported."""
    return sys.platform == "linux" or importlib.util.find_spec("triton") is not None


def _mode() -> str:
    if (mode := os.environ.get(SWITCH) or "auto") not in _MODES:
        raise UsageError(f"${SWITCH} must be one of {', '.join(_MODES)}; got {mode!r}.")
    return mode


def _backend_for(device: torch.device) -> Backend | None:
    if (mode := _mode()) != "auto":
        return "triton" if mode == "interpret" else None
    if device.type == "cuda":
        return "triton" if _has_triton() else None
    return "cpu" if device.type == "cpu" and _cpu_suits() else None


def is_accelerator(device: torch.device) -> bool:
    """Whether launches cost more there than arithmetic. Under the interpreter a CPU plays one."""
    return device.type != "cpu" or _mode() == "interpret"


def why_no_kernels(device: torch.device) -> str | None:
    """One line for a user whose machine has none of them, and who has not turned them off."""
    if _mode() != "auto" or _backend_for(device):
        return None
    needs = {"cpu": "Linux on x86-64 with AVX2", "cuda": "Triton, which torch brings on Linux only"}
    need = needs.get(device.type, f"a CUDA GPU, or {needs['cpu']}")
    return (
        f"The tuned kernels are off on this {platform.system()} {platform.machine()} machine's "
        f"{device.type}: they need {need}. Plain torch runs the same search, more slowly."
    )


@functools.cache
def _launcher(module: str, backend: Backend) -> Callable[..., Any]:
    package, _, name = module.rpartition(".")
    launch: Callable[..., Any] = importlib.import_module(f"{package}.{backend}.{name}").launch
    return launch


@functools.cache
def capability(device: torch.device) -> tuple[int, int]:
    """An NVIDIA GPU's generation. The interpreter and the meta device play an H100."""
    return torch.cuda.get_device_capability(device) if device.type == "cuda" else (9, 0)


def float_types(device: torch.device) -> list[torch.dtype]:
    """Those to check a kernel in. The interpreter, which is NumPy, has no bfloat16."""
    native = device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
    return [torch.float32, torch.float16, *([torch.bfloat16] if native else [])]


def _tensors(value: Any) -> list[torch.Tensor]:
    if isinstance(value, list | tuple):
        return [tensor for item in value for tensor in _tensors(item)]
    return [value] if isinstance(value, torch.Tensor) else []


def _on_host(value: Any) -> Any:
    if isinstance(value, list | tuple):
        items = list(map(_on_host, value))
        return type(value)(*items) if hasattr(value, "_fields") else type(value)(items)
    return value.cpu() if isinstance(value, torch.Tensor) else value


class Kernel(Generic[Arguments, Output]):
    """`examples` gives arguments to check with, the same at every call.

    If it `multiplies` in its first argument's type, no result is finer than that type. Its
    `fp8_examples` are checked only for those who use FP8. It exists only where it `suits`.
    """

    def __init__(
        self,
        reference: Callable[Arguments, Output],
        examples: Examples,
        backends: tuple[Backend, ...] = ("triton",),
        multiplies: bool = False,
        fp8_examples: Examples = lambda device: (),
        suits: Callable[[torch.device], bool] = lambda device: True,
    ):
        self.fp8_examples, self._suits = fp8_examples, suits
        self.reference, self.examples, self.backends = reference, examples, backends
        self.name, self._multiplies = reference.__name__.lstrip("_"), multiplies
        self._trusted: dict[tuple[torch.device, Backend | None], bool] = {}

    def exists_for(self, device: torch.device) -> bool:
        return _backend_for(device) in self.backends and self._suits(device)

    def fast(self, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Output:
        device = _tensors(args[0])[0].device
        launch = _launcher(self.reference.__module__, _backend_for(device))
        # Triton launches on the current device, wherever its tensors are.
        elsewhere = device.type == "cuda" and device.index != torch.cuda.current_device()
        with torch.cuda.device(device) if elsewhere else contextlib.nullcontext():
            output: Output = launch(*args, **kwargs)
        return output

    def check(self, device: torch.device, fp8: bool = False) -> None:
        """Raises unless the kernel's results, and its edits in place, are the reference's.

        The reference runs on the CPU: a GPU may be set to round its float32 products to TF32.
        """
        examples = self.fp8_examples if fp8 else self.examples
        for ours, theirs in zip(examples(device), map(_on_host, examples(device)), strict=True):
            fast: Any = self.fast
            reference: Any = self.reference
            pairs = _tensors([fast(*ours), ours]), _tensors([reference(*theirs), theirs])
            for found, expected in zip(*pairs, strict=True):
                close = _TOLERANCE.get(expected.dtype, 0)
                if self._multiplies and close:
                    close = max(close, _TOLERANCE[ours[0].dtype])
                # Not torch.testing, whose first use spends seconds on imports.
                if found.shape != expected.shape or not found.cpu().double().allclose(
                    expected.double(), close, close, True
                ):
                    raise RuntimeError("its results differ from its reference's")

    def runs_on(self, device: torch.device) -> bool:
        if (backend := _backend_for(device)) not in self.backends:
            return False
        if (device, backend) not in self._trusted:
            if not self._suits(device):
                return False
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
        # A CPU's step makes a hundred of these calls.
        if _backend_for(device) == "cpu" and self._trusted.get((device, "cpu")):
            output: Output = _launcher(self.reference.__module__, "cpu")(*args, **kwargs)
            return output
        if self.runs_on(device):
            try:
                return self.fast(*args, **kwargs)
            except Exception as error:
                # Triton compiles each new shape afresh, before it is launched.
                if device.type == "cpu" or isinstance(error, torch.OutOfMemoryError):
                    raise
                self._distrust(device, error)
        return self.reference(*args, **kwargs)
