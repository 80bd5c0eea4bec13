"""The text that asks for a query."""

import re
from dataclasses import dataclass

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


@dataclass(frozen=True)
class Question:
    text: str
    evidence: str = ""


def check_template(template: str | None) -> None:
    if template is None:
        return
    if not isinstance(template, str) or not {"schema", "question"} <= {*_PLACE.findall(template)}:
        raise UsageError(
            "A template must have {schema} and {question} in it, and may have {dialect} and "
            f"{{evidence}}; got {template!r:.80}."
        )


def fill(template: str | None, schema: Schema, question: Question) -> str:
    """In one pass, so that braces in a question or a sample value stay as they are."""
    values = {
        "dialect": schema.dialect.title,
        "schema": schema.render(),
        "question": question.text,
        "evidence": question.evidence,
    }
    if template is None and question.evidence:
        values["evidence"] = f"Hint: {question.evidence}\n"
    elif template is not None and "{evidence}" not in template and question.evidence:
        values["question"] += f"\nHint: {question.evidence}"
    return _PLACE.sub(lambda match: values[match[1]], template or DEFAULT_TEMPLATE)
