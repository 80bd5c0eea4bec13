"""A model's parts in a cache file: their tensors' bytes, and a JSON tree of what they are."""

import weakref
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from beamkit import cache
from beamkit.backends.cpu import int8, linear, screening
from beamkit.kernels.int8 import Int8Weights
from beamkit.models import decoder, layers

# No other class is ever made from a file, so a file cannot run code.
_KINDS: dict[str, Any] = {
    kind.__name__: kind
    for kind in (
        *(decoder.Decoder, decoder.Stack, decoder.Block, decoder.FeedForward),
        *(decoder.SelfAttention, decoder.CrossAttention),
        *(layers.Activation, layers.Embedding, layers.LayerNorm, layers.RmsNorm),
        *(layers.RotaryHalves, layers.RotaryNeighbours),
        *(linear.PanelLinear, linear.Bfloat16Linear, int8.Int8Linear, Int8Weights),
        int8.MostlyInt8Linear,
        *(screening.TokenRows, screening.ScreenedHead, screening.HeadWithRows, screening.Preview),
    )
}


def write(whole: Any, ready: Callable[[Any], Any], file: cache.Writer) -> Any:
    """Each part goes through `ready` just before it is written, and is not kept afterwards."""
    # Tied weights are written once. An address counts only while its tensor lives.
    written: dict[Any, tuple[weakref.ref[Tensor], list[Any]]] = {}

    def place(tensor: Tensor) -> list[Any]:
        key = tensor.data_ptr(), tensor.dtype, tensor.shape, tensor.stride()
        if key not in written or written[key][0]() is None:
            offset = file.add(tensor.detach().contiguous().view(-1).view(torch.uint8).numpy())
            written[key] = weakref.ref(tensor), [offset, tree(tensor.dtype), list(tensor.shape)]
        return written[key][1]

    def tree(part: Any) -> Any:
        if (part := ready(part)) is None or isinstance(part, str | int | float):
            return part
        if isinstance(part, Tensor):
            return {"tensor": place(part)}
        if isinstance(part, torch.dtype):
            return {"dtype": str(part).removeprefix("torch.")}
        if isinstance(part, list):
            return [tree(item) for item in part]
        if isinstance(part, dict):
            return {"dict": {name: tree(item) for name, item in part.items()}}
        kind = _KINDS[type(part).__name__]
        fields = part._asdict() if hasattr(part, "_asdict") else vars(part)
        own = {name: one for name, one in fields.items() if one is not getattr(kind, name, kind)}
        return {"kind": kind.__name__, **tree(own)}

    return tree(whole)


def read(contents: cache.Contents) -> Any:
    """The tensors are views of the mapped file."""
    data = torch.frombuffer(contents.data, dtype=torch.uint8)
    tensors: dict[int, Tensor] = {}  # layers that share a tensor know it by its identity

    def part(tree: Any) -> Any:
        match tree:
            case {"tensor": [offset, kind, shape]}:
                dtype, count = part(kind), torch.Size(shape).numel()
                stored = data[offset : offset + count * dtype.itemsize]
                return tensors.setdefault(offset, stored.view(dtype).view(shape))
            case {"dtype": name}:
                return getattr(torch, name)
            case {"kind": name, "dict": fields}:
                kind, values = _KINDS[name], part({"dict": fields})
                if issubclass(kind, tuple):
                    return kind(**values)
                vars(made := object.__new__(kind)).update(values)
                return made
            case {"dict": fields}:
                return {name: part(item) for name, item in fields.items()}
        return list(map(part, tree)) if isinstance(tree, list) else tree

    return part(contents.value)
