"""Apple's .strings files."""

import re
from collections.abc import Callable

from beamkit.formats.documents.document import Document
from beamkit.formats.documents.editor import Editor
from beamkit.formats.documents.message import add_plain, if_changed
from beamkit.formats.documents.properties import whole_characters

_GAP = r"(?:\s+|/\*.*?\*/|//[^\r\n]*)*+"
_WORD = r'"(?:[^"\\]|\\.)*+"|[\w.$:/-]+'
_ENTRY = re.compile(rf"({_WORD}){_GAP}(?:={_GAP}({_WORD}){_GAP})?;", re.DOTALL)
_SKIPPED = re.compile(_GAP, re.DOTALL)
_LETTERS = {"n": "\n", "t": "\t", "r": "\r"}
_SIGNS = {char: f"\\{letter}" for letter, char in (_LETTERS | {'"': '"', "\\": "\\"}).items()}


def _unquoted(raw: str) -> str:
    def character(found: re.Match[str]) -> str:
        return chr(int(found[1], 16)) if found[1] else _LETTERS.get(found[2], found[2])

    inner = raw[1:-1] if raw.startswith('"') else raw
    return whole_characters(re.sub(r"(?s)\\(?:[Uu]([\dA-Fa-f]{4})|(.))", character, inner))


def _quoted(text: str) -> str:
    inner = re.sub(r'["\\\x00-\x1f]', lambda x: _SIGNS.get(x[0], f"\\U{ord(x[0]):04X}"), text)
    return f'"{inner}"'


def read(document: Document) -> Callable[[], bytes]:
    editor, at = Editor(document.text()), 0
    while (gap := _SKIPPED.match(editor.text, at)) and gap.end() < len(editor.text):
        if not (entry := _ENTRY.match(editor.text, gap.end())):
            problem = 'not valid .strings (expected "key" = "value";)'
            raise document.malformed(editor.line(gap.end()), problem)
        if (value := _unquoted(entry[2] or "")).strip():
            segment = add_plain(document, _unquoted(entry[1]), value)
            editor.replace(*entry.span(2), if_changed(segment.written, value, _quoted))
        at = entry.end()
    return editor.writer(document.encoder())
