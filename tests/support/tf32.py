"""A GPU's TF32, on a CPU: the factors of every float32 product keep 10 bits."""

import torch
from torch.utils._python_dispatch import TorchDispatchMode

aten = torch.ops.aten
# Each operation, and which of its arguments are factors.
_FACTORS = {
    aten.mm: (0, 1),
    aten.bmm: (0, 1),
    aten.matmul: (0, 1),
    aten.linear: (0, 1),
    aten.addmm: (1, 2),
    aten.baddbmm: (1, 2),
    aten.scaled_dot_product_attention: (0, 1, 2),
    aten._scaled_dot_product_flash_attention_for_cpu: (0, 1, 2),
    torch.ops.mkldnn._linear_pointwise: (0, 1),
}


class Tf32(TorchDispatchMode):
    """It cuts the bits off, as Triton does. cuBLAS rounds, which loses less."""

    products = 0

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        factors = _FACTORS.get(func.overloadpacket, ())
        if factors and args[factors[0]].dtype == torch.float32:
            self.products += 1
            args = [_cut(one) if at in factors else one for at, one in enumerate(args)]
        return func(*args, **kwargs or {})


def _cut(tensor):
    return (tensor.to_dense().view(torch.int32) & -(2**13)).view(torch.float32)
