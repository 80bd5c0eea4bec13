"""As much of a transformers tokenizer as beamkit uses, on the tokenizers library alone.

Importing transformers and building its tokenizer takes longer than many a job.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from tokenizers import Tokenizer

ATTRIBUTES = (
    *("bos_token_id", "eos_token_id", "pad_token_id", "unk_token_id", "chat_template"),
    *("all_special_ids", "all_special_tokens", "special_tokens_map", "split_special_tokens"),
)
# A class that has its own of any of these does more than its backend.
_METHODS = (
    *("__call__", "_encode_plus", "_switch_to_input_mode", "decode", "_decode"),
    *("get_vocab", "clean_up_tokenization", "apply_chat_template"),
)
# transformers' tidying of decoded text takes the spaces out of these, in this order.
_UNTIDY = (" .", " ?", " !", " ,", " ' ", " n't", " 'm", " 's", " 've", " 're")
PROBES = (
    "",
    " Two  spaces,\ta tab\nand Ünï 字 🙂 ",
    "a".join(["", *_UNTIDY, ""]),
    " a".join(_UNTIDY),
)


def tidied(text: str) -> str:
    for untidy in _UNTIDY:
        text = text.replace(untidy, untidy.strip())
    return text


class LightTokenizer:
    """Its methods and attributes are transformers', in name and in result."""

    chat_template: Any
    special_tokens_map: dict[str, Any]
    split_special_tokens: bool

    def __init__(self, backend: str, attributes: Mapping[str, Any], full: Callable[[], Any]):
        vars(self).update(attributes)
        self._tidies, self._full = attributes["tidies"], full
        self.backend_tokenizer = Tokenizer.from_str(backend)
        self.backend_tokenizer.no_truncation()
        self.backend_tokenizer.no_padding()
        self.backend_tokenizer.encode_special_tokens = self.split_special_tokens

    def __call__(
        self, text: str | list[str], add_special_tokens: bool = True, verbose: bool = False
    ) -> dict[str, Any]:
        backend = self.backend_tokenizer
        if isinstance(text, str):
            return {"input_ids": backend.encode(text, add_special_tokens=add_special_tokens).ids}
        encodings = backend.encode_batch_fast(text, add_special_tokens=add_special_tokens)
        return {"input_ids": [encoding.ids for encoding in encodings]}

    def decode(self, tokens: Sequence[int], skip_special_tokens: bool = False) -> str:
        text: str = self.backend_tokenizer.decode(list(tokens), skip_special_tokens)
        return tidied(text) if self._tidies else text

    def get_vocab(self) -> dict[str, int]:
        return dict(self.backend_tokenizer.get_vocab())

    @property
    def added_tokens_decoder(self) -> dict[int, Any]:
        return dict(self.backend_tokenizer.get_added_tokens_decoder())

    def apply_chat_template(self, conversation: list[Any], tokenize: bool, **arguments: Any) -> Any:
        """Anything but plain messages and a single template goes to the full tokenizer."""
        from transformers.utils.chat_template_utils import render_jinja_template

        plain = all(
            isinstance(one, dict)
            and one.keys() == {"role", "content"}
            and type(one["content"]) is str
            for one in conversation
        )
        if tokenize or not (conversation and plain and isinstance(self.chat_template, str)):
            return self._full().apply_chat_template(conversation, tokenize=tokenize, **arguments)
        arguments = {"chat_template": self.chat_template, **self.special_tokens_map, **arguments}
        return render_jinja_template(conversations=[conversation], **arguments)[0][0]


def _results(tokenizer: Any, specials: Sequence[str]) -> list[Any]:
    texts = [*PROBES, " x".join(specials[:8])]
    encoded = [
        tokenizer(text, add_special_tokens=special, verbose=False)["input_ids"]
        for text in texts
        for special in (False, True)
    ]
    decoded = [tokenizer.decode(one, skip) for one in encoded for skip in (False, True)]
    return [encoded, decoded]


def describe(full: Any) -> tuple[str, dict[str, Any]] | None:
    """What a `LightTokenizer` is made from, if one does just what `full` does."""
    from transformers import TokenizersBackend

    own = (getattr(type(full), name, None) for name in _METHODS)
    if list(own) != [getattr(TokenizersBackend, name, None) for name in _METHODS]:
        return None
    backend, specials = full.backend_tokenizer.to_str(), full.all_special_tokens
    attributes = {name: getattr(full, name) for name in ATTRIBUTES}
    expected, light = (
        _results(full, specials),
        LightTokenizer(backend, attributes | {"tidies": False}, full),
    )
    for tidies in (False, True):
        light._tidies = tidies
        if _results(light, specials) == expected:
            return backend, attributes | {"tidies": tidies}
    return None
