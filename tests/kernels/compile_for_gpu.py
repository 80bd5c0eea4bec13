"""Compile every kernel for two GPUs, with its examples' arguments. It takes no GPU."""

import torch
import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource
from triton.runtime.jit import JITFunction, mangle_type

from beamkit.kernels.registry import kernels_for

MOST_SHARED_BYTES = 99 * 1024  # an RTX 3090's


def compile_instead(function, *args, grid, warmup, **named):
    values = dict(zip(function.arg_names, args, strict=False)) | named
    constants = {p.name: values[p.name] for p in function.params if p.is_constexpr}
    constants |= {name: None for name in function.arg_names if values[name] is None}
    options = {name: value for name, value in named.items() if name not in function.arg_names}
    types = {
        n: "constexpr" if n in constants else mangle_type(values[n]) for n in function.arg_names
    }
    # As Triton does. It decides how loads are staged, and so the shared memory.
    aligned = {
        (p.num,): [["tt.divisibility", 16]]
        for p in function.params
        if not (p.name in constants or p.do_not_specialize or p.do_not_specialize_on_alignment)
        and (torch.is_tensor(values[p.name]) or values[p.name] % 16 == 0)
    }
    # bfloat16 has no examples on a CPU, so on one of the two it takes float16's place.
    for capability, half in ((80, "*fp16"), (90, "*bf16")):
        if capability < 89 and "*fp8e4nv" in types.values():  # such a GPU has no FP8
            continue
        signature = {name: half if kind == "*fp16" else kind for name, kind in types.items()}
        source = ASTSource(function, signature, constants, aligned)
        compiled = triton.compile(source, GPUTarget("cuda", capability, 32), options)
        assert compiled.asm["cubin"]
        assert compiled.metadata.shared <= MOST_SHARED_BYTES, (constants, compiled.metadata.shared)


JITFunction.run = compile_instead
for kernel in kernels_for(torch.device("cpu")):
    for example in (
        *kernel.examples(torch.device("cpu")),
        *kernel.fp8_examples(torch.device("cpu")),
    ):
        kernel.fast(*example)
    print(kernel.name)
