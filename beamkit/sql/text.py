"""A query as text: finding it in a model's answer, tidying it, and editing its tokens."""

import re
from collections.abc import Callable, Sequence

from sqlglot.dialects.dialect import Dialect as Reader
from sqlglot.errors import TokenError
from sqlglot.tokens import Token

from beamkit.sql.dialects import SQLITE, Dialect

_STARTS = re.compile(r"(?i)\s*(?:select\b|with\b|--|/\*|\()")
_OPENING = re.compile(r"(?i)`{3,}[ \t]*(?:(?:sqlite|sql|duckdb|postgresql|postgres|pgsql)\b)?")
# Strings are matched too, so that a fence inside one is passed over.
_CLOSING = re.compile(r"'[^'\n]*'|(`{3,})")
_GAP = r"(?P<gap>(?:\s|--[^\n]*|/\*.*?\*/)+)"
_QUOTED = r"""'[^']*'|"[^"]*"|\w+|."""
_PIECES = {
    True: re.compile(rf"{_GAP}|`[^`]*`|\[[^]]*]|{_QUOTED}", re.DOTALL),
    False: re.compile(rf"{_GAP}|[Ee]'(?:\\.|[^'\\])*'|(\$\w*\$).*?\2|{_QUOTED}", re.DOTALL),
}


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
    """The answer's first statement on one line, where a `--` comment would swallow the rest.

    sqlglot's tokens will not do here: prose may follow, and a token may span a comment.
    """
    line = ""
    for piece in _PIECES[dialect is SQLITE].finditer(unfence(answer)):
        if piece[0] == ";":
            break
        line += " " if piece["gap"] else piece[0]
    return line.strip()
