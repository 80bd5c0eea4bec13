"""XLIFF 1.2 and 2."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

from beamkit.errors import DataError
from beamkit.formats.documents.document import Document, Later
from beamkit.formats.documents.editor import Editor
from beamkit.formats.documents.inline import TAG, Piece, Tagged, add_inline, trimmed
from beamkit.formats.documents.message import add_message, has_cases
from beamkit.formats.documents.xml import Element, escape, read_xml, set_opening, with_attribute
from beamkit.messages import warn
from beamkit.text.languages import Language

# In 1.2 these go on the target, and in 2 on the segment.
_REVIEW_1 = {"state": "needs-review-translation", "state-qualifier": "mt-suggestion"}
_REVIEW_2 = {"state": "translated", "subState": "beamkit:needs-review"}
_OPENING, _CLOSING = ("bpt", "bx", "sc", "sm"), ("ept", "ex", "ec", "em")


class _Unit(NamedTuple):
    """`element` is a trans-unit, or in version 2 a segment."""

    file: Element
    key: str
    element: Element
    source: Element
    target: Element | None
    keeps_space: bool

    def tidy(self, text: str) -> str:
        """A line break and an indent are only the file's layout."""
        return text if self.keeps_space else re.sub(r"(?<![ \t])[ \t]*\n[ \t\n]*[ \t]", " ", text)

    @property
    def marked(self) -> Element | None:
        """What has the state."""
        return self.element if self.element.name == "segment" else self.target

    @property
    def has_translation(self) -> bool:
        parts = self.target.children if self.target else ()
        return any(isinstance(one, Element) or one.text.strip() for one in parts)

    @property
    def is_translated(self) -> bool:
        state = self.marked and self.marked.get("state")
        return self.has_translation and state not in ("new", "needs-translation", "initial")


def _units(
    file: Element, parent: Element, wanted: bool = True, space: bool = False
) -> Iterator[_Unit]:
    wanted = {"yes": True, "no": False}.get(parent.get("translate") or "", wanted)
    space = {"preserve": True, "default": False}.get(parent.get("xml:space") or "", space)
    for child in parent.elements("body", "group", "trans-unit", "unit"):
        yield from _units(file, child, wanted, space)
    if wanted and parent.name in ("trans-unit", "unit"):
        elements = parent.elements("segment") if parent.name == "unit" else [parent]
        for number, element in enumerate(elements, 1):
            key = (parent.get("id") or "") + f"[{number}]" * (len(elements) > 1)
            if source := element.first("seg-source") or element.first("source"):
                own_space = space or source.get("xml:space") == "preserve"
                yield _Unit(file, key, element, source, element.first("target"), own_space)


def _is_code(element: Element) -> bool:
    is_kept = element.get("translate") == "no" or element.get("mtype") == "protected"
    return is_kept or element.name not in ("g", "pc", "mrk")


def _pieces(source: Element) -> Iterator[Piece]:
    for piece in source.pieces(_is_code):
        if piece.kind == "whole" and piece.text in (*_OPENING, *_CLOSING):
            yield piece._replace(kind="open" if piece.text in _OPENING else "close", text="")
        else:
            yield piece


class _File:
    def __init__(self, document: Document):
        self.document = document
        self.editor, self.root, self.write = read_xml(document)
        if self.root.name != "xliff":
            line = self.editor.line(self.root.start)
            raise document.malformed(line, f"not XLIFF, since its root is <{self.root.tag}>")
        self.is_2 = (self.root.get("version") or "").startswith("2")
        self.units = [unit for file in self.root.elements("file") for unit in _units(file, file)]
        self._targets = Editor(self.editor.text)  # in which each source becomes its target

    def language(self, file: Element) -> str | None:
        return self.root.get("trgLang") if self.is_2 else file.get("target-language")

    def raw(self, element: Element) -> str:
        return self.editor.text[element.inside : element.closing]

    def name(self, unit: _Unit) -> tuple[str | None, ...]:
        return unit.file.get("original"), unit.key, self.raw(unit.source)

    def set_language(self) -> None:
        given = {
            self.root.get("srcLang"),
            *(x.get("source-language") for x in self.root.elements()),
        }
        for language in filter(None, (Language.of_model(code or "") for code in given)):
            if language.code != self.document.source.code:
                warn(f"{self.document.file.name} says that it is in {language.name}. Check --from.")
        name = "trgLang" if self.is_2 else "target-language"
        for element in [self.root] if self.is_2 else self.root.elements("file"):
            if not self.document.is_target(element.get(name)) or self.document.target.tag.territory:
                tag = self.document.target_tag
                set_opening(self.editor, element, with_attribute(element.opening, name, tag))

    def translation(self, unit: _Unit) -> Later:
        pieces, source = list(_pieces(unit.source)), unit.source
        tagged = Tagged(pieces, unit.tidy)
        # Angular's plurals hold placeholders, whose ids only 1.2 lets a target repeat.
        is_message = all(piece.kind == "text" for piece in pieces) and not TAG.search(tagged.text)
        if tagged.text.strip() and (is_message or (has_cases(tagged.text) and not self.is_2)):
            first, text = len(self.document.segments), self.editor.text
            later = add_message(self.document, unit.key, tagged.text)
            for segment in self.document.segments[first:]:
                segment.write = _checked(segment.write)
            return lambda: (
                (new := later())
                and tagged.written(new, escape, lambda piece: text[piece.start : piece.end])
            )
        segments = add_inline(self.document, self._targets, pieces, escape, unit.tidy, unit.key)
        return lambda: (
            self._targets.edited(source.inside, source.closing)
            if all(segment.translation is not None for segment in segments)
            else None
        )

    def set_target(self, unit: _Unit, element: Later, is_stale: bool) -> None:
        """A target that `is_stale` is in another language, and goes even if no new one comes."""
        if unit.target:
            start, end = unit.target.start, unit.target.end
            self.editor.replace(start, end, lambda: element() or ("" if is_stale else None))
        else:
            space, at = self.editor.space_before(unit.source.start), unit.source.end
            self.editor.replace(at, at, lambda: (found := element()) and space + found)

    def translate(self, unit: _Unit, is_stale: bool) -> None:
        content, tag = self.translation(unit), unit.source.tag.removesuffix(unit.source.name)
        opening = re.sub(r"\s*/>\Z", ">", unit.target.opening) if unit.target else f"<{tag}target>"
        if unit.target and unit.target.get("xml:lang"):
            opening = with_attribute(opening, "xml:lang", self.document.target_tag)
        if space := unit.source.get("xml:space"):
            opening = with_attribute(opening, "xml:space", space)
        outer = unit.element.opening
        for name, value in (_REVIEW_2 if self.is_2 else _REVIEW_1).items():
            if self.is_2:
                outer = with_attribute(outer, name, value)
            else:
                opening = with_attribute(opening, name, value)
        outer = with_attribute(outer, "approved", None)
        if outer != unit.element.opening:
            set_opening(self.editor, unit.element, lambda: content() and outer)
        self.set_target(
            unit, lambda: (text := content()) and f"{opening}{text}</{tag}target>", is_stale
        )


def _checked(write: Callable[[str], str]) -> Callable[[str], str]:
    def checked(translation: str) -> str:
        escape(translation)
        return write(translation)

    return checked


def _reviewed(document: Document) -> dict[tuple[str | None, ...], tuple[str, str]]:
    """From the earlier output: the target and opening tag of each unit that is a person's."""
    if document.earlier is None or document.retranslate:
        return {}
    try:
        file = _File(replace(document, file=document.earlier))
    except DataError as error:
        warn(f"The output is there already, and none of it can be kept: {error}")
        return {}
    ours = _REVIEW_2 if file.is_2 else _REVIEW_1
    return {
        file.name(unit): (
            file.editor.text[unit.target.start : unit.target.end],
            unit.element.opening,
        )
        for unit in file.units
        if unit.target and unit.marked and unit.is_translated
        if document.is_target(file.language(unit.file))
        if any(unit.marked.get(name) != value for name, value in ours.items())
    }


def read(document: Document) -> Callable[[], bytes]:
    file, reviewed = _File(document), _reviewed(document)
    file.set_language()
    for unit in file.units:
        language = file.language(unit.file)
        keeps = document.keeps_translations(language, unit.is_translated)
        if keeps and unit.is_translated:
            continue
        if kept := reviewed.get(file.name(unit)):
            file.set_target(unit, kept[0].__str__, is_stale=False)
            set_opening(file.editor, unit.element, kept[1])
        else:
            file.translate(unit, is_stale=not keeps and not document.is_target(language))
    return file.write


def pairs(document: Document) -> Iterator[tuple[str | None, str, str]]:
    """The language, a source and its translation, unless their markup differs."""
    file = _File(document)

    def tagged(unit: _Unit, element: Element) -> tuple[str, list[str]]:
        pieces = list(_pieces(element))
        pieces = pieces if all(one.kind == "text" for one in pieces) else trimmed(pieces)
        markup = [file.editor.text[one.start : one.end] for one in pieces if one.kind != "text"]
        return Tagged(pieces, unit.tidy).text, markup

    for unit in file.units:
        state = unit.marked and f"{unit.marked.get('state')} {unit.marked.get('subState')}"
        if unit.target and unit.is_translated and "needs-" not in (state or ""):
            (text, own), (translation, theirs) = (
                tagged(unit, unit.source),
                tagged(unit, unit.target),
            )
            if text and own == theirs:
                yield file.language(unit.file), text, translation
