"""HTML pages, and fragments of them."""

import html
import itertools
import re
from collections.abc import Callable, Iterable, Iterator

from beamkit.formats.documents.document import Document
from beamkit.formats.documents.editor import Editor
from beamkit.formats.documents.inline import (
    Piece,
    add_inline,
    collapsed,
    has_letters,
    joined,
    partners,
)
from beamkit.formats.documents.tags import PHRASES, TAG, TEMPLATE, Tags, escape

_TOKEN = re.compile(
    rf"(?P<mute><!--(?:-?>|.*?-->)|<!\[CDATA\[.*?\]\]>|<!(?!--)[^>]*>)|(?P<whole>{TEMPLATE})|{TAG}"
    r"|(?P<unclosed><!--|</?[A-Za-z])|(?P<text>.[^<{]*)",
    re.DOTALL,
)
_RAW = ("script", "style", "textarea", "xmp")
_STATEMENT = re.compile(r"\{%|\{#|\{\{[#/^]|<%[^=]|<\?[^=]")
_FRONT_MATTER = re.compile(r"---\s*[\r\n].*?[\r\n]---\s*[\r\n]", re.DOTALL)
_CHARSET = re.compile(rb"""(?i)<(?:meta[^>]+charset|\?xml[^>]+encoding)\s*=\s*["']?([\w-]+)""")
# As browsers read them.
_MEANT = {"iso-8859-1": "cp1252", "latin1": "cp1252", "us-ascii": "cp1252", "utf-16": "utf-8"}


class Unclosed(ValueError):
    """Its arguments are what was left open, and where."""


def _pieces(tags: Tags, text: str, at: int, end: int) -> Iterator[Piece]:
    while token := _TOKEN.match(text, at, end):
        at = token.end()
        if token["unclosed"]:
            raise Unclosed("a comment" if token[0] == "<!--" else "a tag", token.start())
        if token["name"]:
            yield tags.piece(token)
            if (name := token["name"].lower()) in _RAW and not re.match(r"</|.*/>\Z", token[0]):
                if not (closing := re.compile(f"</{name}", re.IGNORECASE).search(text, at, end)):
                    raise Unclosed(f"<{name}>", token.start())
                at = closing.start()
        elif token["text"] and not tags.is_kept:
            yield Piece("text", *token.span(), html.unescape(token[0]))
        elif _STATEMENT.match(token[0]):
            yield Piece("break", *token.span())
        else:
            yield Piece("mute" if token["mute"] else "whole", *token.span())


def with_links_apart(pieces: Iterable[Piece]) -> Iterator[Piece]:
    """Links or buttons with no words between them, as in a menu, are no sentence."""
    for _, group in itertools.groupby(pieces, lambda piece: piece.kind == "break"):
        own, edges, outside, at = list(group), set[int](), [], 0
        partner = partners(own)
        while at < len(own):
            if own[at].kind == "open" and own[at].text.strip("<>") not in PHRASES and at in partner:
                edges |= {at, at := partner[at]}
            outside.append(own[at])
            at += 1
        if edges and not has_letters(outside):
            own = [x._replace(kind="break") if at in edges else x for at, x in enumerate(own)]
            yield from with_links_apart(own)
        else:
            yield from own


def _with_sentences_whole(pieces: list[Piece]) -> Iterator[Piece]:
    """A <br> that stands before a small letter is in the middle of a sentence."""
    for before, piece, after in zip(
        pieces[:1] + pieces, pieces, pieces[1:] + pieces[-1:], strict=False
    ):
        is_inside = piece.text == "br" and before.kind == after.kind == "text"
        goes_on = is_inside and after.text.lstrip()[:1].islower() and before.text.strip()
        yield piece._replace(kind="whole") if goes_on and piece.kind == "break" else piece


def add_html(document: Document, editor: Editor, tags: Tags, start: int, end: int) -> None:
    pieces = _with_sentences_whole(list(joined(_pieces(tags, editor.text, start, end))))
    add_inline(document, editor, with_links_apart(pieces), escape, collapsed)


def read(document: Document) -> Callable[[], bytes]:
    declared = _CHARSET.search(document.head()[:4096])
    name = declared[1].decode().lower() if declared else None
    editor = Editor(document.text(encoding := _MEANT.get(name or "", name)))
    start = found.end() if (found := _FRONT_MATTER.match(editor.text)) else 0
    try:
        add_html(document, editor, tags := Tags(document, editor), start, len(editor.text))
    except Unclosed as error:
        what, at = error.args
        raise document.malformed(editor.line(at), f"{what} is never closed") from None
    tags.finish()
    return editor.writer(document.encoder(encoding))
