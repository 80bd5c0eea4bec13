"""Triton's interpreter drops a carry when it rounds to FP8, so torch converts in its place."""

import numpy as np
import torch
import triton.language as tl

_TYPES = {tl.float8e4nv: torch.float8_e4m3fn, tl.float16: torch.float16, tl.float32: torch.float32}


def convert_fp8_by_torch(interpreter):
    builder, handle = interpreter.InterpreterBuilder, interpreter.TensorHandle

    def mended(own):
        def convert(self, source, target, *rounding):
            kinds = source.dtype.scalar, target.scalar
            if tl.float8e4nv not in kinds:
                return own(self, source, target, *rounding)
            x = torch.from_numpy(np.array(source.data)).view(_TYPES[kinds[0]])
            if kinds[1] == tl.float8e4nv:  # a GPU saturates
                return handle(
                    x.clamp(-448, 448).to(_TYPES[kinds[1]]).view(torch.uint8).numpy(), kinds[1]
                )
            return handle(x.to(_TYPES[kinds[1]]).numpy(), kinds[1])

        return convert

    builder.create_fp_to_fp = mended(builder.create_fp_to_fp)
