"""Java's .properties files."""

import re
from collections.abc import Callable

from beamkit.formats.documents.document import Document, Later
from beamkit.formats.documents.editor import Editor
from beamkit.formats.documents.message import add_message, as_format, if_changed

_ESCAPE = r"\\(?:\r?\n[ \t\f]*|.)"
_GAP = r"(?:[ \t\f]|\\\r?\n)*"
_LINE = re.compile(
    rf"\s+|[#!][^\r\n]*|((?:{_ESCAPE}|[^\s=:\\])*){_GAP}[=:]?{_GAP}((?:{_ESCAPE}|[^\r\n\\])*)",
    re.DOTALL,
)
_LETTERS = {"n": "\n", "t": "\t", "r": "\r", "f": "\f"}
_SIGNS = {char: f"\\{letter}" for letter, char in _LETTERS.items()}


def whole_characters(text: str) -> str:
    """Joins the halves in which escapes spell an emoji."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")


def _unescaped(raw: str) -> str:
    """Raises ValueError for a \\u without its four digits."""

    def character(found: re.Match[str]) -> str:
        if found[1] is not None:
            return chr(int(found[1].ljust(4, "?"), 16))
        return _LETTERS.get(found[2], found[2] or "")

    return whole_characters(re.sub(r"\\(?:u(\w{0,4})|\r?\n[ \t\f]*|(.))", character, raw))


def _escaped(text: str, is_ascii: bool) -> str:
    def sign(found: re.Match[str]) -> str:
        if found[0] in "\\ =:":
            return f"\\{found[0]}"
        digits = found[0].encode("utf-16-be", "surrogatepass").hex()
        return _SIGNS.get(found[0]) or re.sub("....", r"\\u\g<0>", digits)

    return re.sub(r"\A[ =:]|\\|" + ("[^ -~]" if is_ascii else r"[\x00-\x1f\x85\u2028]"), sign, text)


def _add(document: Document, key: str, value: str) -> Later:
    """With {0} in it, it is for MessageFormat, where an apostrophe is written twice."""
    if not re.search(r"\{\d+(,\s*(number|date|time)[^{}]*)?\}", value) or "'" in value.replace(
        "''", ""
    ):
        return add_message(document, key, value)
    if re.search(r",\s*(plural|select)", value):
        return add_message(document, key, value)
    text = value.replace("''", "'")
    return document.add(
        key, text, lambda new: as_format(text, new.replace("'", "\0")).replace("\0", "''")
    ).written


def read(document: Document) -> Callable[[], bytes]:
    """Unless the file is plainly UTF-8, new text is in escapes, which every Java reads."""
    editor = Editor(document.text())
    data = b"".join(document.file.blocks())
    is_latin = data == editor.text.encode("latin-1", "replace")
    for line in _LINE.finditer(editor.text):
        try:
            key, value = _unescaped(line[1] or ""), _unescaped(line[2] or "")
        except ValueError:
            problem = "\\u must have four hexadecimal digits after it"
            raise document.malformed(editor.line(line.start()), problem) from None
        if value.strip():
            later = _add(document, key, value)
            editor.replace(*line.span(2), if_changed(later, value, lambda x: _escaped(x, is_latin)))
    return editor.writer(document.encoder("latin-1" if is_latin else None))
