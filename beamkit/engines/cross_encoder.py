"""A classifier that scores a pair of texts, on transformers' own layers."""

from collections.abc import Iterable, Iterator
from typing import Any

import torch
from transformers import AutoModelForSequenceClassification

from beamkit.backends.device import pick_device
from beamkit.engines.base import Engine, EngineSetup
from beamkit.errors import ModelError, UnsupportedError
from beamkit.models.info import ModelInfo
from beamkit.models.loading import loading
from beamkit.types import Hypothesis, Request, Result

_BATCH_TOKENS = 4096


def _good_label(info: ModelInfo) -> int | None:
    """None for a model with one output, which is the score itself."""
    labels = {int(at): str(name).lower() for at, name in info.config.id2label.items()}
    if entailing := [at for at, name in labels.items() if name.startswith("entail")]:
        return entailing[0]
    if len(labels) > 2:
        raise UnsupportedError(
            f"{info.name} has {len(labels)} labels, and none is 'entailment', so it does not say "
            "which text is better. Pass another --rerank-model."
        )
    return 1 if len(labels) == 2 else None


class CrossEncoder(Engine):
    """A request's prompt is the first text's UTF-8 bytes, and each target a second text."""

    def __init__(self, info: ModelInfo, device: str | None):
        self._device, self._label = pick_device(device), _good_label(info)
        super().__init__(info, EngineSetup("cross-encoder", str(self._device), "float32"))
        self._tokenizer = info.need_tokenizer()
        with loading(info.name):
            model, report = AutoModelForSequenceClassification.from_pretrained(
                info.name, revision=info.revision, dtype=torch.float32, output_loading_info=True
            )
        if missing := sorted(report["missing_keys"]):
            raise ModelError(f"{info.name} lacks weights, such as {missing[0]}. Use another.")
        self._model = model.eval().to(self._device)
        # RoBERTa's positions begin after its padding token's number.
        skipped = getattr(getattr(model.base_model, "embeddings", None), "padding_idx", -1) + 1
        positions = (info.context_length or self._tokenizer.model_max_length) - skipped
        self._limit = min(positions, self._tokenizer.model_max_length)

    @torch.inference_mode()
    def _scores(self, pairs: list[Any]) -> list[float]:
        batch = self._tokenizer.pad(pairs, padding=len(pairs) > 1, return_tensors="pt")
        logits = self._model(**batch.to(self._device)).logits
        own = logits[:, 0] if self._label is None else logits.log_softmax(1)[:, self._label]
        return list(own.tolist())

    def _result(self, request: Request) -> Result:
        source, texts = (
            bytes(map(int, request.prompt)).decode(),
            list(map(str, request.targets or ())),
        )
        # In lists: alone, an empty second text would be taken for none.
        encoded = self._tokenizer([source] * len(texts), texts, verbose=False)
        pairs = [
            dict(zip(encoded, one, strict=True)) for one in zip(*encoded.values(), strict=True)
        ]
        if (longest := max(map(len, encoded["input_ids"]))) > self._limit:
            return Result(request.id, [], f"{longest} tokens are more than {self._limit}.")
        pads = None not in (self._tokenizer.pad_token_id, self._model.config.pad_token_id)
        size = max(1, _BATCH_TOKENS // longest) if pads else 1
        scores = [
            x for at in range(0, len(pairs), size) for x in self._scores(pairs[at : at + size])
        ]
        found = zip(texts, scores, strict=True)
        return Result(request.id, [Hypothesis(text, x, x, [], [], "stop") for text, x in found])

    def run(self, requests: Iterable[Request | None]) -> Iterator[Result]:
        return map(self._result, filter(None, requests))
