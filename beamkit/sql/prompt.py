"""The text that asks for a query."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from beamkit.errors import UsageError
from beamkit.sql.schema import Schema

FENCE = "```"
OPENING_FENCE = f"{FENCE}sql\n"

# The schema comes before anything that varies, so that questions can share its KV.
DEFAULT_TEMPLATE = """{dialect} database schema:

{schema}

Write one {dialect} query that answers the question. Select only the columns that it asks for.

{evidence}Question: {question}"""

_PLACE = re.compile(r"\{(dialect|schema|evidence|question)\}")


class Example(NamedTuple):
    question: str
    query: str
    db_id: str | None = None


@dataclass(frozen=True)
class Question:
    text: str
    evidence: str = ""
    hints: Sequence[str] = ()  # beside the evidence: values, and the notes that concern it
    examples: Sequence[Example] = ()


def check_template(template: str | None) -> None:
    if template is None:
        return
    if not isinstance(template, str) or not {"schema", "question"} <= {*_PLACE.findall(template)}:
        raise UsageError(
            "A template must have {schema} and {question} in it, and may have {dialect} and "
            f"{{evidence}}; got {template!r:.80}."
        )


def _hints(question: Question) -> str:
    return "".join(f"Hint: {one}\n" for one in (*question.hints, question.evidence) if one)


def _block(example: Example) -> str:
    return f"{OPENING_FENCE}{example.query};\n{FENCE}"


def _fill(template: str, schema: Schema, question: str, evidence: str, after: str = "") -> str:
    """In one pass, so that braces in a question or a sample value stay as they are."""
    values = {
        "dialect": schema.dialect.title,
        "schema": schema.render() + after,
        "question": question,
        "evidence": evidence,
    }
    return _PLACE.sub(lambda match: values[match[1]], template)


def turns(template: str | None, schema: Schema, question: Question) -> list[str]:
    """The user's and the model's, in turn. A user's template is one turn, examples included."""
    if template is not None:
        worked = "".join(f"\n\nQuestion: {e.question}\n{_block(e)}" for e in question.examples)
        if "{evidence}" in template:
            evidence = "\n".join(filter(None, (*question.hints, question.evidence)))
            return [_fill(template, schema, question.text, evidence, worked)]
        return [_fill(template, schema, f"{question.text}\n{_hints(question)}".strip(), "", worked)]
    if not question.examples:
        return [_fill(DEFAULT_TEMPLATE, schema, question.text, _hints(question))]
    first, *others = question.examples
    texts = [_fill(DEFAULT_TEMPLATE, schema, first.question, ""), _block(first)]
    texts += [text for one in others for text in (f"Question: {one.question}", _block(one))]
    return [*texts, f"{_hints(question)}Question: {question.text}"]
