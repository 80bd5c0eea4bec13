"""Catalogues in JSON, and Flutter's ARB."""

import json
import re
from collections.abc import Callable

from beamkit.formats.documents import yaml
from beamkit.formats.documents.catalogue import Catalogue, Node
from beamkit.formats.documents.document import Document
from beamkit.formats.documents.editor import Editor
from beamkit.formats.source import MAX_NESTING, too_deep

_STRING = r'"(?:[^"\\]+|\\.)*+"'
_COMMENT = re.compile(rf"({_STRING})|//[^\r\n]*|/\*(?s:.*?)\*/")
_TOKEN = re.compile(rf"{_STRING}|[][{{}}]|[^][{{}},:\s]+")


def _without_comments(text: str) -> str:
    """With spaces for them, so that each place stays. Editors' catalogues may have some."""
    return _COMMENT.sub(lambda found: found[1] or re.sub(r"[^\n]", " ", found[0]), text)


def _tree(document: Document, editor: Editor, text: str) -> Node:
    """Of text that is valid."""
    is_ascii = text.isascii() and re.search(r"\\u(?!00[0-7])", text) is not None

    def spell(new: str) -> str:
        return json.dumps(new, ensure_ascii=is_ascii)

    stack, key = [Node(0, 0)], None
    for token in _TOKEN.finditer(text):
        parent, first = stack[-1], token[0][0]
        if first in "]}":
            stack.pop().end = token.end()
        elif key is None and len(stack) > 1 and text[parent.start] == "{":
            key = token
        else:
            node = Node(*token.span(), json.loads(token[0]) if first == '"' else None, spell)
            if key is not None:
                node.key, (node.key_start, node.key_end), key = json.loads(key[0]), key.span(), None
            parent.members.append(node)
            if first in "[{":
                stack.append(node)
            if len(stack) > MAX_NESTING:
                raise too_deep(f"{document.file.name}, line {editor.line(token.start())}")
    return stack[0].members[0]


def read(document: Document) -> Callable[[], bytes]:
    editor = Editor(document.text())
    text = _without_comments(editor.text)
    if not re.match(r"\s*[\[{]", text) and not document.file.name.lower().endswith(
        (".json", ".jsonc", ".arb")
    ):
        return yaml.read(document)
    try:
        json.loads(text, parse_int=str)
    except json.JSONDecodeError as error:
        raise document.malformed(error.lineno, f"not valid JSON ({error.msg})") from error
    except RecursionError:
        raise too_deep(document.file.name) from None
    Catalogue(document, editor).add_root(_tree(document, editor, text))
    return editor.writer(document.encoder())
