"""Chat prompts in which users' text stays text, even where it spells a control token."""

import re
import secrets
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

from beamkit.errors import RowError, first_line
from beamkit.models.info import ModelInfo

# Marks the places where a prompt is to be cut before it is tokenized. No text can foresee it.
_CUT = f"cut{secrets.token_hex(16)}"


@lru_cache(8)
def _inside_control_tokens(info: ModelInfo) -> re.Pattern[str]:
    """Matches after the first character of each."""
    tokenizer = info.need_tokenizer()
    added = (token.content for token in tokenizer.added_tokens_decoder.values() if token.special)
    spellings = {*added, *tokenizer.all_special_tokens}
    places = (f"(?<={re.escape(one[0])})(?={re.escape(one[1:])})" for one in spellings if one[1:])
    return re.compile("|".join(places) or "(?!)")


def literal(info: ModelInfo, value: Any) -> Any:
    """A user's text, or whole messages, made ready for `chat_tokens`."""
    if isinstance(value, Mapping):
        return {name: literal(info, item) for name, item in value.items()}
    if isinstance(value, list):
        return [literal(info, item) for item in value]
    return _inside_control_tokens(info).sub(_CUT, value) if isinstance(value, str) else value


def chat_tokens(
    info: ModelInfo, messages: Sequence[Mapping[str, Any]], opening: str = ""
) -> tuple[int, ...]:
    """`opening` starts the answer."""
    try:
        text = info.need_tokenizer().apply_chat_template(
            list(messages), tokenize=False, add_generation_prompt=True
        )
    except Exception as error:  # a template may raise anything
        raise RowError(f"The chat template refused the row: {first_line(error)}") from error
    first, *others = (text + opening).split(_CUT)
    tokens = info.encode(first, special_tokens=False)
    for piece in others:
        # After a line break, SentencePiece does not put a space before the piece.
        skipped = len(info.encode("\n", special_tokens=False))
        tokens += info.encode(f"\n{piece}", special_tokens=False)[skipped:]
    return tuple(tokens)
