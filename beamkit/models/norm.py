"""transformers' RMS norms, on the CPU kernel."""

from torch import Tensor, nn

from beamkit.kernels.norm import rms_norm

_SAME_FORMULA = {
    *("T5LayerNorm", "MT5LayerNorm", "UMT5LayerNorm"),
    *("LlamaRMSNorm", "Qwen2RMSNorm", "Qwen3RMSNorm"),
}


class RmsNorm(nn.Module):
    def __init__(self, weight: Tensor, epsilon: float):
        super().__init__()
        self._weight, self._epsilon = weight.detach().clone(), epsilon

    def forward(self, x: Tensor) -> Tensor:
        return rms_norm(x, self._weight, self._epsilon)


def fuse_norms(model: nn.Module) -> None:
    for name, module in list(model.named_modules()):
        if type(module).__name__ in _SAME_FORMULA:
            weight = module.get_parameter("weight")
            if rms_norm.takes(weight):
                model.set_submodule(name, RmsNorm(weight, vars(module)["variance_epsilon"]))
