"""Telling a file's encoding from its bytes."""

import codecs
import re
from collections.abc import Callable, Iterator

from beamkit.errors import DataError, UsageError

WESTERN = "windows-1252"

# UTF-32's little-endian mark begins with UTF-16's.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8"),
)
_SAMPLE_BYTES = 2**18
_HIGH_LINE = re.compile(rb"(?m)^[\x00-\t\x0b-\x7f]*+[\x80-\xff][^\n]*")
_UTF8_CHARACTER = re.compile(rb"[\xc2-\xc5\xd0\xd1][\x80-\xbf]|[\xe2-\xef][\x80-\xbf]{2}")
# What other code pages turn into when they are read as Western text: rows of accented letters,
# signs inside words, and capitals after small letters.
_NOT_WESTERN = re.compile(
    r"[À-ÿ]{4}|(?<![A-Za-zÀ-ÿ])[À-ÿ]{3}|[a-z][ŠŽŸŒÀ-ÖØ-Þ]|[A-Za-z][ƒ†‡ˆ‰˜¡-©¬¯±³¶¸¹¼-¿][A-Za-z]"
    r"|[ƒ†‡ˆ‰˜‚„¤¦¨¬¯¸][^\x00-\x7f]{2}"
)


def check_encoding(name: str) -> None:
    try:
        "".encode(name)
    except (LookupError, ValueError) as error:
        raise UsageError(
            f"{name!r} names no encoding. Give one such as utf-8, windows-1250 or shift_jis."
        ) from error


def evident_encoding(head: bytes) -> str | None:
    """From a byte-order mark, or from the zero bytes that UTF-16 gives spaces and line ends."""
    for mark, name in _MARKS:
        if head.startswith(mark):
            return name
    even, odd = head[0::2].count(0), head[1::2].count(0)
    if max(even, odd) > max(len(head) // 20, 4 * min(even, odd), 1):
        return "utf-16-be" if even > odd else "utf-16-le"
    return None


def _is_utf8(blocks: Iterator[bytes]) -> bool:
    try:
        for _ in codecs.iterdecode(blocks, "utf-8"):
            pass
    except UnicodeDecodeError:
        return False
    return True


def detect_encoding(name: str, blocks: Callable[[], Iterator[bytes]]) -> str:
    """UTF-8 if all of it is; else Windows-1252 if it reads as such. Other guesses are unsafe."""
    if evident := evident_encoding(next(blocks(), b"")):
        return evident
    if _is_utf8(blocks()):
        return "utf-8"
    sample = b""
    for block in blocks():
        sample += b"".join(line + b"\n" for line in _HIGH_LINE.findall(block))
        if len(sample) > _SAMPLE_BYTES:
            break
    if any(_UTF8_CHARACTER.search(line) and _is_utf8(iter([line])) for line in sample.splitlines()):
        return "utf-8"  # damaged, or mixed with something else: reading it names the line
    if b"\0" in sample:
        raise DataError(f"{name} is not text. If it is, name its encoding with --encoding.")
    text = sample.decode(WESTERN, errors="replace")
    if "\ufffd" not in text and not _NOT_WESTERN.search(text):
        return WESTERN

    from charset_normalizer import from_bytes

    guess = from_bytes(sample).best()
    raise DataError(
        f"{name} is not UTF-8, and does not read as {WESTERN} either. Name its encoding, such as "
        f"--encoding {guess.encoding if guess else WESTERN}, or save it as UTF-8."
    )
