"""A GPU on torch's meta device: models of real sizes, with every launch and allocation counted.

The meta device holds no values. So each small tensor gets a shadow on the CPU, and the kernel that
reads the logits makes some up: the searches then run their course as they would.
"""

import contextlib
import weakref
from collections import Counter

import torch
import transformers
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes
from torch.utils._pytree import tree_map_only
from triton.runtime.interpreter import InterpretedFunction
from triton.runtime.jit import JITFunction

from beamkit.backends import base
from beamkit.backends.cuda import graphs
from beamkit.backends.loading import convert
from beamkit.engines.embedded import startup
from beamkit.engines.options import EngineOptions, dtype_name
from beamkit.kernels import gate
from beamkit.kernels.ancestry import follow_parents
from beamkit.kernels.ngrams import block_ngrams
from beamkit.kernels.storing import PAGE
from beamkit.kernels.top_tokens import NO_EDIT, top_tokens
from beamkit.models.info import ModelInfo, generation_settings
from tests.support.graphs import READS_BACK, tensors_in
from tests.support.models import auto_class

META = torch.device("meta")
_BLOCK = 512  # what CUDA's allocator rounds to

_SIDES = ("encoder", "decoder")


def _bart_like(width, layers, heads, inner):
    sizes = {"layers": layers, "attention_heads": heads, "ffn_dim": inner}
    return {"d_model": width, **{f"{s}_{name}": n for s in _SIDES for name, n in sizes.items()}}


# The sizes of opus-mt-en-de, bart-large-cnn, t5-base, Qwen2.5-Coder-7B and GPT-J.
REAL_SIZES = {
    "marian": _bart_like(512, 6, 8, 2048)
    | {"vocab_size": 58101, "max_position_embeddings": 512, "activation_function": "swish"}
    | {"pad_token_id": 1, "decoder_start_token_id": 1, "eos_token_id": 2, "forced_eos_token_id": 2},
    "bart": _bart_like(1024, 12, 16, 4096) | {"vocab_size": 50264},
    "t5": {"d_model": 768, "d_ff": 3072, "num_layers": 12, "num_heads": 12}
    | {"decoder_start_token_id": 0},
    "qwen2": {"hidden_size": 3584, "intermediate_size": 18944, "num_hidden_layers": 28}
    | {"num_attention_heads": 28, "num_key_value_heads": 4, "vocab_size": 152064}
    | {"eos_token_id": 2},
    "gptj": {"eos_token_id": 2},
}


def real_config(family, **overrides):
    return transformers.AutoConfig.for_model(family, **REAL_SIZES[family] | overrides)


def meta_decoder(config, packing):
    with _disable_current_modes(), META:
        return convert(auto_class(config).from_config(config, dtype=packing.dtype), packing)


def meta_engine(config, dtype=torch.bfloat16, **options):
    """Call it within a `MetaGpu`. `dtype` may also be "fp8"."""
    generation = generation_settings(transformers.GenerationConfig.from_model_config(config))
    info = ModelInfo(config.model_type, config, generation, None)
    name = dtype if isinstance(dtype, str) else dtype_name(dtype)
    return startup.start(info, EngineOptions(dtype=name, **options))


class _Pool:
    """The private memory of some graphs: as much as the largest needed, until all are gone."""

    block = None
    size = 0


class MetaGpu(TorchDispatchMode):
    """`launches` counts by name, and `peak` is in bytes, without the weights.

    The made-up logits are of the first `known_tokens`, with `eos_bias` added to token 2.
    """

    def __init__(self, monkeypatch, known_tokens=64, eos_bias=0.0, most_shadowed=2**23):
        super().__init__()
        self.launches, self.cudnn_attention = Counter(), set()
        self.live = self.peak = self.waits = 0
        self.known_tokens, self.eos_bias = known_tokens, eos_bias
        self._most_shadowed = most_shadowed
        self._shadows, self._tracked, self._counting = {}, set(), True
        self._generator, self._followed = torch.Generator().manual_seed(0), []
        fast = gate.Kernel.fast
        monkeypatch.setattr(gate, "_backend_for", lambda on: "triton" if on == META else None)
        monkeypatch.setattr(gate.Kernel, "check", lambda kernel, device, fp8=False: None)
        monkeypatch.setattr(gate.Kernel, "fast", lambda *a: self._made_up(fast(*a), *a))
        for kind in (JITFunction, InterpretedFunction):
            monkeypatch.setattr(kind, "run", lambda one, *a, **k: self._launch(one.fn.__name__))
        monkeypatch.setattr(graphs, "recorder_for", lambda device, size: self._recorder(size))
        monkeypatch.setattr(startup, "pick_device", lambda name: META)
        monkeypatch.setattr(startup, "needs_trial", lambda device: False)
        monkeypatch.setattr(base, "load_decoder", lambda i, _, p, a: meta_decoder(i.config, p))

    def _launch(self, name):
        self.launches[name] += self._counting

    def _track(self, tensor):
        storage = tensor.untyped_storage()
        if (key := id(storage)) not in self._tracked:
            size = -(-storage.nbytes() // _BLOCK) * _BLOCK
            self._tracked.add(key)
            self.live += size
            self.peak = max(self.peak, self.live)
            weakref.finalize(storage, self._free, key, size)

    def _free(self, key, size):
        self._tracked.remove(key)
        self._shadows.pop(key, None)
        self.live -= size

    def _shadow(self, tensor):
        if not tensor.is_meta:
            return tensor
        if (stored := self._shadows.get(id(tensor.untyped_storage()))) is None:
            return None
        place = tensor.storage_offset(), tensor.shape, tensor.stride()
        return torch.empty(0, dtype=tensor.dtype).set_(stored, *place)

    def _give_shadow(self, tensor, values):
        storage = tensor.untyped_storage()
        if storage.nbytes() <= self._most_shadowed:
            self._shadows[id(storage)] = torch.UntypedStorage(storage.nbytes())
            self._shadow(tensor)[...] = values

    def _made_up(self, output, kernel, *args):
        if kernel is top_tokens:
            with _disable_current_modes():
                shape = len(args[0]), self.known_tokens
                logits = torch.randn(shape, generator=self._generator)
                logits[:, 2] += self.eos_bias
                heat, edits, *rest = tree_map_only(torch.Tensor, self._shadow, args[1:])
                edits = None if edits is None or edits.token is None else edits
                made = top_tokens.reference(logits, heat, edits, *rest)
                for tensor, values in zip(output, made, strict=True):
                    self._give_shadow(tensor, values)
        if kernel is block_ngrams:
            with _disable_current_modes():
                known = tree_map_only(torch.Tensor, self._shadow, args)
                is_known = all(one is not None for one in known)
                self._give_shadow(output, block_ngrams.reference(*known) if is_known else NO_EDIT)
        if kernel is follow_parents:
            self._followed[:] = [args]
            self._follow_parents(*args)
        return output

    def _follow_parents(self, requests, records, cells):
        """Only for the cells that the beams take, of which the host is told."""
        with _disable_current_modes():
            requests, records, visible, end = map(self._shadow, (requests, records, *cells[:2]))
            if all(one is not None for one in (requests, records, visible, end)):
                pages = torch.zeros(1, dtype=torch.int64).expand(cells.pages.shape)
                known = cells._make((visible, end, pages, torch.zeros(PAGE, dtype=torch.int32)))
                follow_parents.reference(requests, records, known)

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        kwargs, name = kwargs or {}, func.overloadpacket.__name__
        inputs = [tensor for tensor in tensors_in((args, kwargs)) if tensor.is_meta]
        if not inputs and META not in (kwargs.get("device"), *args[1:2] * (name == "to")):
            return func(*args, **kwargs)
        if name == "scaled_dot_product_attention":
            self.cudnn_attention.add(torch.backends.cuda.cudnn_sdp_enabled())
            # One launch on a GPU. Here it is spelled out, which overstates its memory.
            self._launch(name)
            counting, self._counting = self._counting, False
            with self:
                output = func.decompose(*args, **kwargs)
            self._counting = counting
            return output
        if name in READS_BACK or (name == "copy_" and not args[0].is_meta):
            return self._read_back(func, name, args)
        with self:
            if (parts := func.decompose(*args, **kwargs)) is not NotImplemented:
                return parts
        output = func(*args, **kwargs)
        if not func.is_view and name != "_unsafe_view":
            if "empty" not in name:
                self._launch(name)
            self._follow(func, args, kwargs, inputs, output)
        return output

    def _read_back(self, func, name, args):
        """What is not known reads as 0, or for a question as yes."""
        self.waits += self._counting
        if name == "copy_":
            known = self._shadow(args[1])
            return args[0].zero_() if known is None else args[0].copy_(known)
        known = tree_map_only(torch.Tensor, self._shadow, args)
        # A graph's check compares two runs, and the logits are made up anew for each.
        return True if name == "allclose" or any(one is None for one in known) else func(*known)

    def _follow(self, func, args, kwargs, inputs, output):
        before = {id(tensor.untyped_storage()) for tensor in inputs}
        outputs = tensors_in(output)
        fresh = [id(tensor.untyped_storage()) not in before for tensor in outputs]
        for tensor, is_fresh in zip(outputs, fresh, strict=True):
            if is_fresh:
                self._track(tensor)
        # These take no more than a shape and a type from their first argument.
        blank = func.overloadpacket.__name__.startswith("new_")
        known = blank or before <= self._shadows.keys()
        if not known or any(tensor.nbytes > self._most_shadowed for tensor in outputs):
            for tensor in outputs:
                self._shadows.pop(id(tensor.untyped_storage()), None)
            return
        if blank:
            args = torch.empty(0, dtype=args[0].dtype), *args[1:]
        args, kwargs = tree_map_only(torch.Tensor, self._shadow, (args, kwargs))
        kwargs = {name: "cpu" if name == "device" else value for name, value in kwargs.items()}
        for tensor, values, is_fresh in zip(
            outputs, tensors_in(func(*args, **kwargs)), fresh, strict=True
        ):
            if is_fresh:
                self._give_shadow(tensor, values)

    @contextlib.contextmanager
    def _in_graph(self):
        """Yields a list that then holds the most that was allocated within."""
        outer, self.peak, self._counting, found = self.peak, self.live, False, []
        start = self.live
        yield found
        found.append(self.peak - start)
        self.peak, self._counting = outer, True

    def _recorder(self, size):
        pool = _Pool()

        def record(work):
            self._followed = []
            with self._in_graph() as needed:
                output = work()
            if max(size, needed[0]) > pool.size:
                pool.size, pool.block = max(size, needed[0]), None
                pool.block = torch.empty(pool.size, dtype=torch.uint8, device=META)
            followed, self._followed = self._followed, []

            def replay():
                self._launch("graph")
                if followed:  # a forward pass, of which nothing else has values
                    self._follow_parents(*followed[0])
                else:
                    with self._in_graph():
                        work()
                return output

            replay.pool = pool
            return replay

        return record

    @contextlib.contextmanager
    def counted(self):
        """Yields the launches within."""
        self.launches, self.waits = Counter(), 0
        yield self.launches
        self.launches = Counter()
