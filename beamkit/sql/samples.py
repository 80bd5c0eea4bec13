"""The values that a prompt shows of each column. Nothing that looks secret is among them."""

import datetime
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from beamkit.sql.schema import Column, Table
from beamkit.sql.terms import name_words

_LONGEST = 40
_SECRET_NAME = re.compile(
    r"passw(or)?d|passphrase|passcode|passwort|kennwort|contrase|secret(?!ar)|credential"
    r"|(api|access|private|auth|license|licence|signing|encryption|session|ssh) ?key"
    r"|(security|recovery|reset|backup|verification|auth) ?(answer|code)|session ?id"
    r"|(token|hash)(e?s)?\b|\b(pass|pwd?|pin|salt|digest|hashed|encrypted|[th]?otp|mfa|cv[vc]|jwt"
    r"|cookies?|senha)\b"
)
# Of these, a short value is a code of the database's own, and a long one is a person's.
_IDENTITY_NAME = re.compile(
    r"\b(ssn|iban|pan|cc|social security|passport|credit ?card|national id"
    r"|(card|account|tax) ?(number|num|no|id))\b"
)
_SECRET_VALUE = re.compile(
    r"\$(\d\w?|argon2\w*|scrypt|pbkdf2[\w-]*|[PHy])\$.+|(pbkdf2|scrypt|bcrypt|argon2|sha\d+)\w*[$:].+"
    r"|(md5|\*)?[0-9A-Fa-f]{32,}|SCRAM-SHA.+|\{S?(SHA|MD5)\d*\}.+|eyJ[\w-]+\..+|-----BEGIN .+"
    r"|(sk|rk|gh[pousr]|xox[abp])[-_][\w-]{12,}|AKIA[0-9A-Z]{16}|\w+://[^/:@\s]*:[^/@\s]+@.+"
    r"|\d{3}-\d\d-\d{4}|[3-6]\d{3}([ -]?\d{4}){3}",
    re.DOTALL,
)
_SECRET_TABLE = re.compile(r"\b(passwords?|secrets?|credentials?|tokens?|api keys?|sessions)$")
# A CSV file's column of these is text, which sorts and compares by its letters.
_DRESSED = {
    "numbers, save them without a currency or separators of thousands": re.compile(
        r"(?P<plain>-?\d+([.,]\d\d?)?)|-?[$€£]? ?\d{1,3}([,. ]\d{3})*([.,]\d+)? ?[$€£%]?"
    ),
    "dates, save them as YYYY-MM-DD": re.compile(
        r"(?P<plain>)|\d\d?[-/. ](\d\d?|[A-Z][a-z]+)[-/. ]\d{4}( \d\d?:.*)?"
    ),
}


def mistyped(table: Table, values: Sequence[Iterable[object]]) -> Iterator[str]:
    """A warning for each column of a file that is text, and seems to hold something else."""
    for column, own in zip(table.columns, values, strict=True):
        for remedy, pattern in _DRESSED.items():
            found = [pattern.fullmatch(one) for one in own if isinstance(one, str)]
            if all(found) and any(one and one["plain"] is None for one in found):
                yield (
                    f"{table.name}.{column.name} is read as text, so it sorts and compares by its "
                    f"letters. If it holds {remedy}."
                )


def may_sample(table: Table, column: Column) -> bool:
    """By the names alone, so that such a column is not even read."""
    return not (
        _SECRET_NAME.search(name_words(column.name)) or _SECRET_TABLE.search(name_words(table.name))
    )


def showable(column: Column, values: Iterable[object], longest: int = _LONGEST) -> tuple[str, ...]:
    """Only texts and dates: a model has to see how they are spelt, and numbers cost many tokens."""
    texts = dict.fromkeys(str(value) for value in values if isinstance(value, str | datetime.date))
    if any(map(_SECRET_VALUE.fullmatch, texts)):
        return ()
    is_identity = _IDENTITY_NAME.search(name_words(column.name))
    if is_identity and any(sum(map(str.isdigit, text)) > 5 for text in texts):
        return ()
    # Not printable are a line break, which would end the comment, and undecodable bytes.
    return tuple(text for text in texts if 0 < len(text) <= longest and text.isprintable())


def with_samples(table: Table, values: Sequence[Iterable[object]], count: int) -> Table:
    """`values` has some of each column's. Those that are not shown still help to find the table."""
    columns = []
    for column, own in zip(table.columns, values, strict=True):
        found = showable(column, own) if count and may_sample(table, column) else ()
        columns.append(replace(column, samples=found[:count], values=found))
    return replace(table, columns=tuple(columns))
