"""A tokenizer seen as the bytes that each token adds to the text."""

import bisect
import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

from beamkit.errors import UsageError

_BYTE_TOKEN = re.compile(r"<0x([0-9A-F]{2})>")


def _byte_level_alphabet() -> dict[str, int]:
    """Byte-level BPE writes printable bytes as themselves, and the others from U+0100 on."""
    printable = {*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)}
    others = [byte for byte in range(256) if byte not in printable]
    return {chr(byte): byte for byte in printable} | {
        chr(0x100 + index): byte for index, byte in enumerate(others)
    }


class Vocabulary:
    """`size` is the model's, which may exceed the tokenizer's; the surplus ids spell nothing."""

    def __init__(self, tokenizer: Any, size: int):
        self._tokenizer = tokenizer
        self.size = size

    @cached_property
    def _byte_level(self) -> bool:
        backend = getattr(self._tokenizer, "backend_tokenizer", None)
        return backend is not None and "ByteLevel(" in repr(backend.decoder)

    @cached_property
    def pieces(self) -> list[bytes]:
        """Each token's bytes. Special tokens have none, as they are left out of the text."""
        tokenizer, alphabet = self._tokenizer, _byte_level_alphabet()
        added = tokenizer.added_tokens_decoder
        special = {*tokenizer.all_special_ids, *(i for i, token in added.items() if token.special)}
        pieces = [b""] * self.size
        for name, token in self._names().items():
            if token >= self.size or token in special:
                continue
            if token in added:
                pieces[token] = name.encode()
            elif self._byte_level:
                pieces[token] = bytes(alphabet[char] for char in name if char in alphabet)
            elif match := _BYTE_TOKEN.fullmatch(name):
                pieces[token] = bytes.fromhex(match[1])
            else:
                pieces[token] = name.replace("▁", " ").encode()
        return pieces

    def _names(self) -> dict[str, int]:
        if getattr(self._tokenizer, "separate_vocabs", False):
            return dict(self._tokenizer.get_tgt_vocab())
        return dict(self._tokenizer.get_vocab())

    @cached_property
    def drops_first_space(self) -> bool:
        """Whether the text's first token carries a space that decoding removes (SentencePiece)."""
        return self.spell(self.tokenize("a")).startswith(b" ")

    def spell(self, tokens: Sequence[int]) -> bytes:
        return b"".join(self.pieces[token] for token in tokens)

    def text(self, tokens: Sequence[int]) -> str:
        """The very text that constraints saw, with none of a tokenizer's tidying."""
        text = self.spell(tokens).decode(errors="replace")
        return text.removeprefix(" ") if self.drops_first_space else text

    def _encode(self, texts: str | list[str]) -> Any:
        # Only Marian spells its two sides apart; others' target mode needs a language to be set.
        side = "text_target" if hasattr(self._tokenizer, "spm_target") else "text"
        encoded = self._tokenizer(**{side: texts}, add_special_tokens=False, verbose=False)
        return encoded["input_ids"]

    def tokenize(self, text: str) -> list[int]:
        return list(self._encode(text))

    def tokenize_all(self, texts: Sequence[str]) -> list[list[int]]:
        return list(self._encode(list(texts)))

    def encode(self, texts: Sequence[str], what: str) -> list[list[int]]:
        """Tokenize output texts, refusing any that the model could not write exactly."""
        encoded = self.tokenize_all(texts)
        for text, tokens in zip(texts, encoded, strict=True):
            if max(tokens, default=0) >= self.size or self.text(tokens) != text:
                written = self._tokenizer.decode(tokens)
                raise UsageError(
                    f"The model cannot write the {what} {text!r}: its tokenizer turns it into "
                    f"{written!r}. Change or remove it, or use another model."
                )
        return encoded

    @cached_property
    def _sorted(self) -> list[tuple[bytes, int]]:
        return sorted((piece, token) for token, piece in enumerate(self.pieces))

    def starting_with(self, head: bytes) -> Iterator[int]:
        for index in range(bisect.bisect_left(self._sorted, (head, -1)), self.size):
            piece, token = self._sorted[index]
            if not piece.startswith(head):
                return
            yield token
