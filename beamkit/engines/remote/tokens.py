"""From an endpoint's names for tokens back to their ids."""

import re
from collections import Counter
from collections.abc import Collection
from functools import cached_property

from beamkit.models.info import ModelInfo

_BY_ID = re.compile(r"token_id:(\d+)", re.ASCII)
_AFTER_SPACE = re.compile(r"[ ▁][^\s▁]|bytes:\\x20")
_ESCAPE = re.compile(rb"\\x([0-9a-fA-F]{2})")


def by_id(token: int) -> str:
    return f"token_id:{int(token)}"


def by_bytes(piece: bytes) -> str:
    return "bytes:" + "".join(f"\\x{byte:02x}" for byte in piece)


class TokenNames:
    def __init__(self, info: ModelInfo):
        self._info = info

    @cached_property
    def letter(self) -> int:
        """A token that is a whole character."""
        return self._info.encode("a", special_tokens=False)[-1]

    def differs(self, token: int, piece: bytes) -> bool:
        """Whether the tokenizer spells the token otherwise. Servers vary on special tokens."""
        own = self._info.guides.vocabulary.pieces
        return token >= len(own) or bool(piece and own[token] and piece != own[token])

    def lose_spaces(self, names: Collection[str]) -> bool:
        """Whether these were decoded one by one, so that SentencePiece dropped their spaces."""
        if any(_BY_ID.fullmatch(name) or _AFTER_SPACE.match(name) for name in names):
            return False
        return bool(names) and self._info.guides.vocabulary.drops_first_space

    @cached_property
    def _by_bytes(self) -> dict[bytes, int]:
        pieces = list(self._info.guides.vocabulary.pieces)
        for token, added in self._info.light_tokenizer.added_tokens_decoder.items():
            if token < len(pieces):
                pieces[token] = added.content.encode()
        uses = Counter(pieces)
        return {piece: token for token, piece in enumerate(pieces) if piece and uses[piece] == 1}

    def id(self, name: str) -> int | None:
        """None for a name that fits no token, or several."""
        if match := _BY_ID.fullmatch(name):
            return int(match[1]) if int(match[1]) < self._info.vocab_size else None
        spelled = name.encode(errors="replace")
        if spelled.startswith(b"bytes:"):  # OpenAI's form for part of a character
            spelled = _ESCAPE.sub(lambda m: bytes([int(m[1], 16)]), spelled.removeprefix(b"bytes:"))
        return self._by_bytes.get(spelled, self._by_bytes.get(spelled.replace("▁".encode(), b" ")))
