"""A query as text: finding it in a model's answer, tidying it, and editing its tokens."""

import re
from collections.abc import Callable, Sequence

from sqlglot.dialects.dialect import Dialect as Reader
from sqlglot.errors import TokenError
from sqlglot.tokens import Token, TokenType

from beamkit.sql.dialects import Dialect

_STARTS = re.compile(r"(?i)\s*(?:select\b|with\b|--|/\*|\()")
_OPENING = re.compile(r"(?i)`{3,}[ \t]*(?:(?:sqlite|sql|duckdb|postgresql|postgres|pgsql)\b)?")
# Strings are matched too, so that a fence inside one is passed over.
_CLOSING = re.compile(r"'[^'\n]*'|(`{3,})")


def unfence(text: str) -> str:
    """The contents of the first Markdown code block, either fence of which may be missing."""
    if not _STARTS.match(text) and (opening := _OPENING.search(text)):
        # With nothing after it, it is the end of a block that the prompt opened.
        text = text[opening.end() :].strip() or text[: opening.start()]
    closing = next((match for match in _CLOSING.finditer(text) if match[1]), None)
    return text[: closing and closing.start()].strip()


def tokens(sql: str, dialect: Dialect) -> list[Token] | None:
    """None for a text with an unclosed quote or comment."""
    try:
        return Reader.get_or_raise(dialect.name).tokenize(sql)
    except TokenError:
        return None


def spelling(sql: str, token: Token) -> str:
    return sql[token.start : token.end + 1]


def replace_tokens(sql: str, found: Sequence[Token], new: Callable[[Token], str | None]) -> str:
    """Everything else, comments included, stays as it is; so does a token that gets None."""
    for token in reversed(found):
        if (text := new(token)) is not None:
            sql = sql[: token.start] + text + sql[token.end + 1 :]
    return sql


def tidy(answer: str, dialect: Dialect) -> str:
    """The answer's first statement on one line, where a `--` comment would swallow the rest."""
    sql = unfence(answer)
    # Prose after the statement may have an apostrophe, which would open a string.
    for end in [*(match.end() for match in re.finditer(";", sql)), len(sql)]:
        found = tokens(sql[:end], dialect)
        if found and (end == len(sql) or found[-1].token_type == TokenType.SEMICOLON):
            break
    if not found:
        return sql
    if any(token.token_type in Reader.tokenizer_class.COMMANDS for token in found[:1]):
        return sql  # sqlglot keeps no positions for the rest of such a statement
    line, last = "", -1
    for token in found:
        if token.token_type == TokenType.SEMICOLON:
            break
        text = spelling(sql, token)
        if text.replace("\n", " ").replace("\t", " ").replace("\r", " ").replace(" ", "").isalpha():
            text = " ".join(text.split())  # GROUP BY and the like are one token
        if token.start > last:  # 1e3 or 10x may come as several tokens with one span
            line += " " * (bool(line) and token.start > last + 1) + text
        last = token.end
    return line
