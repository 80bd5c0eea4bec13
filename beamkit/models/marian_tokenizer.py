"""As much of transformers' `MarianTokenizer` as beamkit uses, on SentencePiece alone.

That one is written in Python, and spends several times as long around SentencePiece as in it.
"""

import base64
import random
import re
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

from sentencepiece import SentencePieceProcessor
from tokenizers import AddedToken

from beamkit.models.light_tokenizer import ATTRIBUTES, PROBES, tidied

# Two such tokens cannot overlap in a text, so any way of finding them gives the same cuts.
_BRACKETED = re.compile(r"<[^<>]+>")
_RANDOM_PROBES = 40


class LightMarianTokenizer:
    """Its methods and attributes are transformers', in name and in result."""

    all_special_ids: list[int]
    all_special_tokens: list[str]
    clean_up_tokenization_spaces: bool
    eos_token_id: int
    separate_vocabs: bool
    unk_token: str

    def __init__(self, files: Mapping[str, Any], attributes: Mapping[str, Any]):
        vars(self).update(attributes)
        self._files = files
        self.added_tokens_decoder = {
            token: AddedToken(name, special=special) for name, token, special in files["added"]
        }
        self._added = {name: token for name, token, _ in files["added"]}
        self._cuts = re.compile(f"({'|'.join(map(re.escape, self._added))})")
        self._special_ids = frozenset(self.all_special_ids)
        self._special_tokens = frozenset(self.all_special_tokens)

    @cached_property
    def spm_source(self) -> Any:
        return SentencePieceProcessor(model_proto=base64.b64decode(self._files["source_spm"]))

    @cached_property
    def spm_target(self) -> Any:
        return SentencePieceProcessor(model_proto=base64.b64decode(self._files["target_spm"]))

    def get_vocab(self) -> dict[str, int]:
        return {**self._files["vocab"], **self._added}

    def get_tgt_vocab(self) -> dict[str, int]:
        return dict(self._files["target_vocab"] or self._files["vocab"])

    @cached_property
    def _source_ids(self) -> dict[str, int]:
        return self.get_vocab()

    @cached_property
    def _target_ids(self) -> dict[str, int]:
        return self.get_tgt_vocab() | self._added

    @cached_property
    def _names(self) -> dict[int, str]:
        own, added = self.get_tgt_vocab().items(), self._added.items()
        return {token: name for names in (own, added) for name, token in names}

    def _encode(self, text: str, is_target: bool, add_special_tokens: bool) -> list[int]:
        model = self.spm_target if is_target else self.spm_source
        ids = self._target_ids if is_target else self._source_ids
        vocab = (is_target and self._files["target_vocab"]) or self._files["vocab"]
        pieces = []
        for part in self._cuts.split(text) if "<" in text else (text,):
            if part in self._added:
                pieces.append(part)
                continue
            if part.startswith(">>") and (end := part.find("<<")) >= 0:  # names the target language
                pieces.append(part[: end + 2])
                part = part[end + 2 :]
            pieces += model.encode(part, out_type=str)
        unknown = vocab[self.unk_token]
        tokens = [ids.get(piece, unknown) for piece in pieces]
        return [*tokens, self.eos_token_id] if add_special_tokens else tokens

    def __call__(
        self,
        text: str | list[str] | None = None,
        add_special_tokens: bool = True,
        verbose: bool = False,
        text_target: str | Sequence[str] = (),
    ) -> dict[str, Any]:
        given, is_target = (text_target, True) if text is None else (text, False)
        if isinstance(given, str):
            return {"input_ids": self._encode(given, is_target, add_special_tokens)}
        return {"input_ids": [self._encode(one, is_target, add_special_tokens) for one in given]}

    def decode(self, tokens: Sequence[int], skip_special_tokens: bool = False) -> str:
        # With one vocabulary for both sides, transformers decodes by the source's model.
        model, names = self.spm_target if self.separate_vocabs else self.spm_source, self._names
        if skip_special_tokens and not self._special_ids.isdisjoint(tokens):
            tokens = [token for token in tokens if token not in self._special_ids]
        try:
            pieces = [names[token] for token in tokens]
        except KeyError:  # the model has more ids than the vocabulary
            pieces = [
                names[token] if token in names else model.id_to_piece(token) or self.unk_token
                for token in map(int, tokens)
            ]
        text, start = "", 0
        if not self._special_tokens.isdisjoint(pieces):
            for at, piece in enumerate(pieces):
                if piece in self._special_tokens:
                    text, start = f"{text}{model.decode_pieces(pieces[start:at])}{piece} ", at + 1
        text = (text + model.decode_pieces(pieces[start:])).replace("▁", " ").strip()
        return tidied(text) if self.clean_up_tokenization_spaces else text


def _results(tokenizer: Any, texts: Sequence[str], outputs: Sequence[list[int]]) -> list[Any]:
    encoded = [
        tokenizer(**{side: text}, add_special_tokens=special, verbose=False)["input_ids"]
        for text in texts
        for side in ("text", "text_target")
        for special in (False, True)
    ]
    decoded = [
        tokenizer.decode(one, skip_special_tokens=skip)
        for one in (*encoded[3::4], *outputs)
        for skip in (False, True)
    ]
    return [encoded, decoded]


def _is_equal(light: LightMarianTokenizer, full: Any) -> bool:
    """On awkward texts, and on random tokens of the model's own with the texts that they make."""
    draw, ids = random.Random(0), sorted(light.get_tgt_vocab().values())
    outputs = [
        draw.sample([*draw.choices(ids, k=12), draw.choice(full.all_special_ids)], 13)
        for _ in range(_RANDOM_PROBES)
    ]
    specials = full.all_special_tokens
    texts = [*PROBES, ">>de<< a >>fr<<", ">> b", " x".join(specials), ">>de<<".join(specials)]
    texts += [full.decode(one) for one in outputs]
    return _results(light, texts, outputs) == _results(full, texts, outputs)


def describe_marian(full: Any) -> tuple[dict[str, Any], dict[str, Any]] | None:
    """What a `LightMarianTokenizer` is made from, if one does just what `full` does."""
    added = full.added_tokens_decoder
    are_plain = all(
        _BRACKETED.fullmatch(one.content) and not (one.lstrip or one.rstrip or one.single_word)
        for one in added.values()
    )
    if not (added and are_plain) or full.sp_model_kwargs or full.split_special_tokens:
        return None
    files = {
        "source_spm": base64.b64encode(full.spm_source.serialized_model_proto()).decode(),
        "target_spm": base64.b64encode(full.spm_target.serialized_model_proto()).decode(),
        "vocab": full.encoder,
        "target_vocab": full.target_encoder if full.separate_vocabs else None,
        "added": [[one.content, token, one.special] for token, one in added.items()],
    }
    own = ("source_lang", "target_lang", "separate_vocabs", "clean_up_tokenization_spaces")
    attributes = {name: getattr(full, name) for name in (*ATTRIBUTES, *own, "unk_token")}
    is_equal = not full.chat_template and _is_equal(LightMarianTokenizer(files, attributes), full)
    return (files, attributes) if is_equal else None
