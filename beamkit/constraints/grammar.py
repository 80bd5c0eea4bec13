"""Regular expressions, JSON Schemas and Lark grammars, through llguidance."""

import json
from typing import Any, Literal

import numpy as np
from llguidance import LLMatcher, LLTokenizer, TokenizerWrapper, regex_to_lark

from beamkit.constraints.bits import Bits, no_tokens
from beamkit.constraints.vocabulary import Vocabulary
from beamkit.errors import RowError, UsageError

Form = Literal["regex", "json_schema", "grammar"]

# Unbounded whitespace lets a weak model spend all its tokens on blank lines.
_JSON_LAYOUT = {"whitespace_pattern": r"[ \n\t]{1,20}"}


class _Pieces:
    """A Vocabulary as llguidance wants it. Its own loader needs a fast tokenizer; this does not."""

    bos_token_id = None

    def __init__(self, vocabulary: Vocabulary):
        # llguidance needs an EOS id, but requests bring their own: it gets one past the end.
        self.eos_token_id = vocabulary.size
        pieces = [*vocabulary.pieces, b""]
        self.special_token_ids = [token for token, piece in enumerate(pieces) if not piece]
        self.tokens = [piece or b"<special_%d>" % token for token, piece in enumerate(pieces)]
        self._ids = {piece: token for token, piece in enumerate(pieces) if piece}

    def __call__(self, text: bytes) -> list[int]:
        singles = (bytes([byte]) for byte in text)
        return [self._ids[single] for single in singles if single in self._ids]


def _as_lark(form: Form, source: str) -> str:
    if form == "grammar":
        return source
    if form == "regex":
        return f"start: /{regex_to_lark(source, '')}/" if source else 'start: ""'
    try:
        schema = json.loads(source)
    except (ValueError, RecursionError) as error:
        raise UsageError(f"json_schema is not valid JSON: {error}.") from error
    if not isinstance(schema, dict):
        raise UsageError("json_schema must be a JSON object.")
    return "start: %json " + json.dumps({"x-guidance": _JSON_LAYOUT, **schema})


class Grammar:
    """A state is an llguidance matcher, copied before it takes a token."""

    def __init__(self, form: Form, source: str, vocabulary: Vocabulary, tokenizer: LLTokenizer):
        space = '" " ' if vocabulary.drops_first_space else ""
        # With forcing on, llguidance allows one tokenization of fixed text and hides the others.
        outer = f'%llguidance {{"no_forcing": true}}\nstart: {space}@body'
        parts: list[dict[str, Any]] = [
            {"lark_grammar": outer},
            {"name": "body", "lark_grammar": _as_lark(form, source)},
        ]
        self._root = LLMatcher(tokenizer, json.dumps({"grammars": parts}), log_level=0)
        if self._root.is_error():
            raise UsageError(f"The {form} is invalid: {self._root.get_error().strip()}")
        self._none = no_tokens(vocabulary.size)

    def start(self) -> LLMatcher:
        return self._root

    def advance(self, state: LLMatcher, token: int) -> LLMatcher:
        child = state.deep_copy()
        child.consume_token(token)
        return child

    def allowed(self, state: LLMatcher) -> Bits:
        if state.is_stopped() and not state.is_error():
            return self._none
        # A matcher that finds no token to allow stops for good, so the shared root is not asked.
        asked = state.deep_copy() if state is self._root else state
        mask = np.frombuffer(asked.compute_bitmask(), np.uint8)
        if asked.is_error():
            if "NoExtension" in asked.get_error():
                return self._none
            raise RowError(asked.get_error())
        return mask[: len(self._none)]

    def admits(self, state: LLMatcher, token: int) -> bool:
        if state.is_stopped() and not state.is_error():
            return False
        asked = state.deep_copy() if state is self._root else state
        admitted = asked.validate_tokens([token])
        if asked.is_error():
            raise RowError(asked.get_error())
        return bool(admitted)

    def accepts(self, state: LLMatcher) -> bool:
        return state.is_accepting()


class Grammars:
    def __init__(self, vocabulary: Vocabulary):
        self._vocabulary = vocabulary
        self._tokenizer = LLTokenizer(TokenizerWrapper(_Pieces(vocabulary)))

    def compile(self, form: Form, source: str) -> Grammar:
        return Grammar(form, source, self._vocabulary, self._tokenizer)
