"""Between vLLM's request and result types and ours."""

import json
from typing import Any

from vllm.logprobs import Logprob

from beamkit.errors import UnsupportedError
from beamkit.types import Hypothesis


def structure(wanted: Any) -> dict[str, Any]:
    """A `StructuredOutputsParams` as fields of `Constraints`."""
    if wanted is None:
        return {}
    for name in ("structural_tag", "disable_additional_properties"):
        if getattr(wanted, name):
            raise UnsupportedError(f"structured_outputs.{name} does not work with beam search.")
    schema = {"type": "object"} if wanted.json_object else wanted.json
    if schema is not None and (wanted.disable_any_whitespace or wanted.whitespace_pattern):
        layout = {"whitespace_flexible": False, "item_separator": ", ", "key_separator": ": "}
        if wanted.whitespace_pattern:
            layout = {"whitespace_pattern": wanted.whitespace_pattern}
        schema = {
            **(json.loads(schema) if isinstance(schema, str) else schema),
            "x-guidance": layout,
        }
    grammar = wanted.grammar
    if grammar is not None:
        from llguidance.gbnf_to_lark import any_to_lark

        grammar = any_to_lark(grammar)
    return {
        "choices": wanted.choice,
        "regex": wanted.regex,
        "json_schema": schema,
        "grammar": grammar,
    }


def token_logprobs(hypothesis: Hypothesis) -> list[dict[int, Any]]:
    """vLLM's form, with the chosen token alone at each position."""
    pairs = zip(hypothesis.token_ids, hypothesis.token_logprobs, strict=True)
    return [{token: Logprob(logprob)} for token, logprob in pairs]


def stop_reason(hypothesis: Hypothesis, tokenizer: Any) -> int | None:
    """As in vLLM: the token that ended the text, unless it is the tokenizer's own EOS."""
    last = hypothesis.token_ids[-1]
    usual = hypothesis.finish_reason != "stop" or last == getattr(tokenizer, "eos_token_id", None)
    return None if usual else last
