"""transformers' layers as a `Network`, and the parts from which one is made."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from beamkit.models.decoder import Attention, Heads, Stack
from beamkit.models.general.attention import RUN, Site, Window, running
from beamkit.models.general.modules import assembled
from beamkit.models.layers import Layer
from beamkit.models.loading import quietly
from beamkit.search.timing import Timer, untimed


@dataclass(frozen=True)
class CappedHead:
    head: Layer
    cap: float

    def __call__(self, x: Tensor) -> Tensor:
        return self.head(x).div_(self.cap).tanh_().mul_(self.cap)


@dataclass(frozen=True)
class GeneralDecoder:
    body: Any  # transformers' module, from tokens to hidden states
    sites: Sequence[Site]
    head: Layer
    output_scale: float
    kv_dtype: torch.dtype | None = None
    timer: Timer = untimed

    is_replayable = False  # transformers' layers may read from the device, as experts do

    @staticmethod
    def of(
        config: Any, body: Any, sites: Sequence[Site], head: Layer, kv_dtype: torch.dtype | None
    ) -> "GeneralDecoder":
        """What transformers does to the logits lies outside `body`, so the config must say it."""
        text = config.get_text_config()
        scale = getattr(text, "logit_scale", None) or 1 / (getattr(text, "logits_scaling", 0) or 1)
        if cap := getattr(text, "final_logit_softcapping", None):
            head = CappedHead(head, cap)
        body.set_attn_implementation(RUN)
        # A CPU attends to capped scores without its kernel, which alone reads a narrower type.
        if kv_dtype == torch.bfloat16 and any(site.heads.soft_cap for site in sites):
            kv_dtype = None
        return GeneralDecoder(body, sites, head, scale, kv_dtype)

    @property
    def attentions(self) -> list[Heads]:
        return [site.heads for site in self.sites]

    @property
    def width(self) -> int:
        config = self.body.config
        return int(getattr(config, "word_embed_proj_dim", config.hidden_size))  # OPT narrows it

    @property
    def encoders(self) -> list[Stack]:
        return []

    def timed(self, timer: Timer) -> "GeneralDecoder":
        return replace(self, timer=timer)

    def hidden(self, tokens: Tensor, positions: Tensor, attention: Attention) -> Tensor:
        with running(attention, self.sites, self.timer):
            out = self.body(input_ids=tokens[None], position_ids=positions[None], use_cache=False)
        x: Tensor = out.last_hidden_state[0]
        return x if self.output_scale == 1 else x * self.output_scale

    def read(self, tokens: Tensor, positions: Tensor, attention: Attention) -> None:
        self.hidden(tokens, positions, attention)

    def source_kv(self, layer: int, encodings: Tensor) -> Tensor:
        raise AssertionError("A decoder-only model has no source.")


def from_parts(
    config: Any, parts: Mapping[str, Any], like: Tensor, kv_dtype: torch.dtype | None
) -> GeneralDecoder:
    """`parts` are those of `take_apart`, packed."""
    sites = [Site(Heads(*heads), Window(window)) for *heads, window in parts["sites"]]
    with quietly():
        body = assembled(config, parts["body"], like).get_decoder()
        return GeneralDecoder.of(config, body, sites, parts["head"], kv_dtype)
