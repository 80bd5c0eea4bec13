"""A paragraph, heading or cell of Markdown as segments, and their translations as Markdown."""

import bisect
import functools
import itertools
import re
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import Any

from beamkit.errors import RowError
from beamkit.formats.documents.document import Document, Segment
from beamkit.formats.documents.editor import Editor
from beamkit.formats.documents.html import with_links_apart
from beamkit.formats.documents.inline import (
    Piece,
    Tagged,
    collapsed,
    joined,
    partners,
    stretches,
    without_outer_space,
)
from beamkit.formats.documents.markdown_inline import parser, pieces_of
from beamkit.formats.documents.tags import TAG, Tags

# Each line's place in the file, and its text, past the signs of lists, quotes and headings.
Lines = list[tuple[int, str]]

_TAG = re.compile(TAG, re.DOTALL)
_DESCRIPTION = re.compile(r"!\[([^\[\]\r\n]+)\](?!\[\])[(\[]")
_TITLE = re.compile(r"""\s(?:"([^"\\&\n]+)"|'([^'\\&\n]+)')\s*\)\Z""")
_SPECIAL = re.compile(r"[\\*`~\[\]]|<(?! )|&(?=#?\w+;)|(?<![^\W_])_|_(?![^\W_])|!\Z")
# Before what would start a block, or end a heading.
_AT_EDGES = re.compile(r"\A(?=[-+=#>|:])|\A\d+(?=[.)](?: |\Z))|(?<= )(?=#+\Z)")
_EMPHASIS = ("em", "strong", "s")


def _escaped(in_table: bool, words: str) -> str:
    words = _SPECIAL.sub(r"\\\g<0>", words.replace("\0", ""))
    return words.replace("|", r"\|") if in_table else words


def _shape(pieces: Iterable[Piece]) -> list[tuple[str, str]]:
    return [(one.kind, one.text) for one in pieces if one.kind in ("open", "close")]


class Texts:
    """`references` are the document's link targets, which `md.parse` fills in."""

    def __init__(self, document: Document, editor: Editor):
        self._document, self._editor = document, editor
        self.md, self.tags, self.references = parser(), Tags(document, editor), dict[str, Any]()
        self._labels: dict[Piece, str] = {}

    def _raw(self, piece: Piece) -> str:
        return self._editor.text[piece.start : piece.end]

    def _pieces(self, lines: Lines, in_table: bool) -> Iterator[Piece]:
        starts = [0, *itertools.accumulate(len(line) + 1 for _, line in lines)]

        def place(at: int) -> int:
            line = bisect.bisect_right(starts, at) - 1
            return lines[line][0] + at - starts[line]

        for piece in pieces_of(self.md, "\n".join(line for _, line in lines), self.references):
            piece = piece._replace(start=place(piece.start), end=place(piece.end))
            is_html = (piece.kind, piece.text) == ("whole", "html_inline")
            if is_html and (tag := _TAG.fullmatch(self._editor.text, piece.start, piece.end)):
                yield (piece := self.tags.piece(tag))._replace(text=f"<{piece.text}>")
            elif self.tags.is_kept:
                yield piece._replace(kind="whole", text="")
            else:
                if (piece.kind, piece.text) in (("whole", "image"), ("close", "a")):
                    self._add_inside(piece, in_table)
                yield piece

    def _add_inside(self, piece: Piece, in_table: bool) -> None:
        """An image's description, and its title or a link's."""
        if description := _DESCRIPTION.match(self._raw(piece)):
            self.add([(piece.start + 2, description[1])], in_table)
        if title := _TITLE.search(self._editor.text, piece.start, piece.end):
            segment = self._document.add(
                f"line {self._editor.line(piece.start)}, title",
                title[1] or title[2],
                lambda new: re.sub(r"""[\\"'&|]""", r"\\\g<0>", collapsed(new)),
            )
            self._editor.replace(*title.span(1 if title[1] else 2), segment.changed)

    def _markup(self, as_html: Collection[Piece], piece: Piece) -> str:
        if piece in as_html:
            return f"<{'/' * (piece.kind == 'close')}{piece.text}>"
        return self._labels.get(piece) or self._editor.edited(piece.start, piece.end)

    def _writer(self, stretch: list[Piece], tagged: Tagged, in_table: bool) -> Callable[[str], str]:
        paired = [stretch[at] for at in sorted(partners(stretch)) if stretch[at].text[0] != "<"]
        escape = functools.partial(_escaped, in_table)

        def write(translation: str) -> str:
            tagged.check(translation := collapsed(translation).strip())
            # Emphasis depends on the signs beside it. Where those undo it, HTML's tags take over.
            for as_html in (set(), {one for one in paired if one.text in _EMPHASIS}):
                text = tagged.written(translation, escape, functools.partial(self._markup, as_html))
                text = _AT_EDGES.sub(r"\g<0>\\", re.sub(r"\\!\Z", "!", text))
                wanted = _shape(one for one in paired if one not in as_html)
                if _shape(pieces_of(self.md, text, self.references)) == wanted:
                    return text
            raise RowError(f"The translation would break its Markdown: {translation!r:.200}.")

        return write

    def _keep_targets(self, pieces: list[Piece], segments: list[Segment]) -> None:
        """The words of `[the guide]` also name its target, so their translation needs a label."""
        for at, partner in partners(pieces).items():
            if at > partner and self._raw(piece := pieces[at]) in ("]", "][]"):
                words = self._editor.text[pieces[partner].end : piece.start]
                label = self._labels[piece] = "][" + re.sub(r"\s*\n[\s>]*", " ", words) + "]"

                def if_needed(label: str = label) -> str | None:
                    return label if any(one.is_changed for one in segments) else None

                self._editor.replace(piece.start, piece.end, if_needed)

    def add(self, lines: Lines, in_table: bool = False) -> None:
        editor, pieces, segments = self._editor, list(joined(self._pieces(lines, in_table))), []
        for stretch in stretches(with_links_apart(pieces)):
            stretch = without_outer_space(stretch, editor.text)
            tagged, start = Tagged(stretch, collapsed), stretch[0].start
            write = self._writer(stretch, tagged, in_table)
            segments.append(self._document.add(f"line {editor.line(start)}", tagged.text, write))
            editor.replace(start, stretch[-1].end, segments[-1].changed)
        self._keep_targets(pieces, segments)
