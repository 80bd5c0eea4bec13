"""From an endpoint's names for tokens back to their ids."""

import re
from collections import Counter
from functools import cached_property

from beamkit.models.info import ModelInfo

_BY_ID = re.compile(r"token_id:(\d+)", re.ASCII)
_ESCAPE = re.compile(rb"\\x([0-9a-fA-F]{2})")


class TokenNames:
    def __init__(self, info: ModelInfo):
        self._info = info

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
        return self._by_bytes.get(spelled)
