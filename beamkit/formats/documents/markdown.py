"""Markdown, as CommonMark and GitHub define it, with any front matter."""

import contextlib
import itertools
import re
from collections.abc import Callable, Iterator

from markdown_it.token import Token

from beamkit.formats.documents import yaml
from beamkit.formats.documents.catalogue import Catalogue
from beamkit.formats.documents.document import Document
from beamkit.formats.documents.editor import Editor
from beamkit.formats.documents.html import Unclosed, add_html
from beamkit.formats.documents.markdown_text import Lines, Texts

_FRONT_MATTER = re.compile(
    r"(?s)(---|\+\+\+)[ \t]*(?:\r\n?|\n)(?!\s)(.*?[\r\n])(?:\1|\.\.\.)[ \t]*(?:\r\n?|\n|\Z)"
)
_WORDY_KEYS = (
    "title",
    "subtitle",
    "description",
    "summary",
    "excerpt",
    "abstract",
    "sidebar_label",
)
_CELL = re.compile(r"(?:\\\||[^|\r\n])+")
_CONTAINERS = re.compile(r"(?:[ \t>]|(?:[-+*]|\d+[.)])[ \t])*")


def _add_front_matter(document: Document, editor: Editor) -> int:
    """Gives its end. Of YAML's values, those that a reader sees are translated."""
    found = _FRONT_MATTER.match(editor.text)
    if not found or not re.search(r"""(?<![^\r\n])[\w"'-]+\s*[:=]""", found[2]):
        return 0
    for root in yaml.trees(document, editor, *found.span(2)) if found[1] == "---" else ():
        for member in root.members:
            if member.key in _WORDY_KEYS:
                Catalogue(document, editor).add(member, member.key)
    return found.end()


def _lines(editor: Editor, token: Token, first: int) -> Lines:
    lines = []
    for number, line in enumerate(token.content.removesuffix("\n").split("\n"), first):
        (start, end), line = editor.line_span(number), line.lstrip(" \t")
        raw = editor.text[start:end].rstrip("\r\n").replace("\0", "\ufffd")
        lines.append((start + raw.rfind(line), line))
    return lines


def _cells(editor: Editor, number: int, is_nested: bool) -> Iterator[Lines]:
    start, end = editor.line_span(number)
    if is_nested and (signs := _CONTAINERS.match(editor.text, start, end)):
        start = signs.end()
    for cell in _CELL.finditer(editor.text, start, end):
        yield [(cell.end() - len(cell[0].lstrip()), cell[0].strip())]


def read(document: Document) -> Callable[[], bytes]:
    editor = Editor(document.text())
    texts, start, quotes = Texts(document, editor), _add_front_matter(document, editor), 0
    tokens, skipped = texts.md.parse(editor.text[start:], texts.references), editor.line(start) - 1
    for before, token in itertools.pairwise([Token("", "", 0), *tokens]):
        first = skipped + (token.map[0] if token.map else 0)
        quotes += token.nesting * (token.tag == "blockquote")
        if token.type == "tr_open":
            for cell in _cells(editor, first, is_nested=token.level > 2):
                texts.add(cell, in_table=True)
        elif token.type in ("inline", "title") and before.tag not in ("td", "th"):
            texts.add(_lines(editor, token, first))
        elif token.type == "html_block":
            lines = _lines(editor, token, first)
            spans = [(at, at + len(line)) for at, line in lines]
            # In a quote, the lines are parted by its signs.
            for begin, end in spans if quotes else [(spans[0][0], spans[-1][1])]:
                with contextlib.suppress(Unclosed):
                    add_html(document, editor, texts.tags, begin, end)
    texts.tags.finish()
    return editor.writer(document.encoder())
