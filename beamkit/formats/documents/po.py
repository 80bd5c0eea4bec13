"""gettext's PO and POT files."""

import contextlib
import gettext
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace

from babel.messages.plurals import get_plural

from beamkit.errors import DataError, RowError
from beamkit.formats.documents.document import Document, Later, Segment
from beamkit.formats.documents.editor import Editor
from beamkit.formats.documents.message import add_message, add_plain, as_format, has_cases
from beamkit.formats.documents.plurals import NUMBERS, add_forms, locale_of
from beamkit.messages import warn

_STRING = r'"((?:[^"\\\r\n]|\\[^\r\n])*)"'
_ITEM = re.compile(
    rf"(#[^\r\n]*)|(msgctxt|msgid_plural|msgid|msgstr(?:\[\d+\])?)(?:\s*{_STRING})+|\S"
)
_CHARSET = re.compile(rb'(?:"|\\n)Content-Type:[^"]*charset=(?!CHARSET)([\w-]+)')
_ORDER = re.compile(r"(msgctxt )?msgid (msgstr|msgid_plural( msgstr\[\d+\])+)")
_LETTERS = dict(zip('ntrabfv"\\', '\n\t\r\a\b\f\v"\\', strict=True))
_ESCAPES = {ord(char): f"\\{letter}" for letter, char in _LETTERS.items()} | {0: r"\000"}


@dataclass(slots=True)
class _Entry:
    """`flags_at` is the end of `#,`, or where that line belongs. msgstr is `start` to `end`."""

    line: int = 0
    fields: dict[str, str] = field(default_factory=dict)
    flags: str | None = None
    flags_at: int | None = None
    start: int = 0
    end: int = 0

    @property
    def name(self) -> tuple[str | None, ...]:
        return tuple(map(self.fields.get, ("msgctxt", "msgid", "msgid_plural")))

    @property
    def translations(self) -> list[str]:
        return [text for name, text in self.fields.items() if name.startswith("msgstr")]

    @property
    def is_fuzzy(self) -> bool:
        return "fuzzy" in (self.flags or "")


def _unescaped(text: str) -> str:
    def character(found: re.Match[str]) -> str:
        if found[1]:
            return _LETTERS.get(found[1], found[0])
        codes = found[0].split("\\")[1:]
        data = bytes(int(x[1:], 16) if x[0] == "x" else int(x, 8) % 256 for x in codes)
        return data.decode(errors="replace")

    return re.sub(r"(?:\\[0-7]{1,3}|\\x[\dA-Fa-f]{1,2})+|\\(.)", character, text)


def _entries(document: Document, editor: Editor) -> Iterator[_Entry]:
    def finished(entry: _Entry) -> _Entry:
        if not _ORDER.fullmatch(order := " ".join(entry.fields)):
            raise document.malformed(entry.line, f"an entry needs msgid and msgstr, not {order}")
        if (first := lines.setdefault(entry.name[:2], entry.line)) != entry.line:
            problem = f"this msgid is in line {first} already. Merge them, as msguniq does"
            raise document.malformed(entry.line, problem)
        return entry

    entry, lines = _Entry(), dict[tuple[str | None, ...], int]()
    for item in _ITEM.finditer(editor.text):
        comment, name = item[1], item[2]
        if not (comment or name) or (name in entry.fields and not entry.end):
            problem = "not valid PO (expected msgid or msgstr, and a string in quotes)"
            raise document.malformed(editor.line(item.start()), problem)
        if entry.end and (name in entry.fields or not (name or "").startswith("msgstr")):
            yield finished(entry)
            entry = _Entry()
        if comment and comment.startswith("#~"):  # the comments above were an obsolete entry's
            entry.flags = entry.flags_at = None
        elif comment and comment.startswith("#,"):
            entry.flags, entry.flags_at = (entry.flags or "") + comment, item.start() + 2
        elif entry.flags_at is None and (name or comment.startswith("#|")):
            entry.flags_at = item.start()
        if name:
            entry.line = entry.line or editor.line(item.start())
            entry.fields[name] = _unescaped("".join(re.findall(_STRING, item[0])))
        if name and name.startswith("msgstr"):
            entry.start, entry.end = entry.start or item.start(), item.end()
    if entry.fields:
        yield finished(entry)


def _spelled(name: str, text: str, newline: str) -> str:
    lines = re.findall(r"[^\n]*\n|[^\n]+", text)
    lines = lines if len(lines) == 1 else ["", *lines]
    return f"{name} " + newline.join(f'"{line.translate(_ESCAPES)}"' for line in lines)


def _field(header: str, name: str) -> str:
    found = re.search(rf"^{name}:(.*)", header, re.MULTILINE | re.IGNORECASE)
    return found[1].strip() if found else ""


class _Catalogue:
    def __init__(self, document: Document):
        declared = _CHARSET.search(document.head())
        self.document = document
        self.editor = Editor(document.text(declared[1].decode() if declared else None))
        self.entries = list(_entries(document, self.editor))
        self.header = next((one for one in self.entries if one.name == (None, "", None)), None)
        self.entries = [one for one in self.entries if one is not self.header]
        self.settings = self.header.fields["msgstr"] if self.header else ""
        self.language = _field(self.settings, "Language")

    def plural_rule(self) -> str | None:
        """The file's own, if that is valid and is the target's."""
        rule = _field(self.settings, "Plural-Forms")
        is_for_target = self.document.is_target(self.language) or (
            not self.language
            and any(len(x.translations) > 1 and all(x.translations) for x in self.entries)
        )
        with contextlib.suppress(ValueError, ZeroDivisionError):
            return rule if is_for_target and _numbers(rule) else None
        return None


def _numbers(rule: str) -> list[list[int]]:
    """For each form, the numbers that take it."""
    if not (found := re.fullmatch(r"nplurals\s*=\s*(\d)\s*;\s*plural\s*=([^;]+);?", rule)):
        raise ValueError(rule)
    form = gettext.c2py(found[2].strip())
    return [[n for n in NUMBERS if form(n) == at] for at in range(int(found[1]))]


def _earlier(document: Document) -> _Catalogue | None:
    if document.earlier is None or document.retranslate:
        return None
    try:
        found = _Catalogue(replace(document, file=document.earlier))
    except DataError as error:
        warn(f"The output is there already, and none of it can be kept: {error}")
        return None
    return found if not found.language or document.is_target(found.language) else None


def _set_header(catalogue: _Catalogue, rule: str) -> None:
    document, editor, text = catalogue.document, catalogue.editor, catalogue.settings
    values = {"Plural-Forms": rule}
    if not document.is_target(catalogue.language) or document.target.tag.territory:
        values["Language"] = document.target_tag.replace("-", "_")
    if "utf-8" not in _field(text, "Content-Type").lower():
        values["Content-Type"] = "text/plain; charset=UTF-8"
    for name, value in values.items():
        text, found = re.subn(rf"(?im)^{name}:.*", f"{name}: {value}", text)
        text = text if found else f"{text.rstrip()}\n{name}: {value}\n".lstrip()
    spelled = _spelled("msgstr", text, editor.newline)
    if catalogue.header is None:
        editor.replace(0, 0, editor.newline.join(['msgid ""', spelled, "", ""]))
    elif text != catalogue.settings:
        editor.replace(catalogue.header.start, catalogue.header.end, spelled)


def _translations(document: Document, entry: _Entry, numbers: list[list[int]]) -> list[Later]:
    context, singular, plural = entry.name
    key = f"{context}|{singular}" if context else singular or ""

    def add(name: str, form: str) -> Segment:
        text = entry.fields["msgid" if form == "one" else "msgid_plural"]
        segment = add_plain(document, f"{key}[{name}]" if name else key, text)

        def write(translation: str) -> str:
            if any(sign in translation and sign not in text for sign in "\0\4"):
                raise RowError("The translation has a control character that PO cannot hold.")
            # gettext wants line breaks at the ends to be as in the source.
            start, end = len(text) - len(text.lstrip("\n")), len(text.rstrip("\n"))
            return text[:start] + as_format(text, translation).strip("\n") + text[max(start, end) :]

        segment.write = write
        return segment

    if plural is None:
        is_icu = has_cases(singular or "")
        return [add_message(document, key, singular or "") if is_icu else add("", "one").written]
    names = ["one" if 1 in own and len(numbers) > 1 else str(at) for at, own in enumerate(numbers)]
    forms = dict(zip(names, numbers, strict=True))
    return list(add_forms(forms, ["one", "other"], add).values())


def _fill(editor: Editor, entry: _Entry, texts: list[Later], is_new: bool, stale: bool) -> None:
    """Where a form fails the entry is left untranslated, or as it was unless that is `stale`."""

    def done() -> list[str] | None:
        found = [later() for later in texts]
        return None if None in found else list(map(str, found))

    def strings() -> str | None:
        is_plural = "msgid_plural" in entry.fields
        if (found := done()) is None and not stale:
            return None
        return editor.newline.join(
            _spelled(f"msgstr[{at}]" if is_plural else "msgstr", text, editor.newline)
            for at, text in enumerate(found or [""] * len(texts))
        )

    editor.replace(entry.start, entry.end, strings)
    if is_new and not entry.is_fuzzy and (at := entry.flags_at) is not None:
        mark = " fuzzy," if entry.flags else f"#, fuzzy{editor.newline}"
        editor.replace(at, at, lambda: mark if done() else None)


def read(document: Document) -> Callable[[], bytes]:
    catalogue, earlier = _Catalogue(document), _earlier(document)
    has_any = any(any(entry.translations) for entry in catalogue.entries)
    keeps = document.keeps_translations(catalogue.language, has_any)
    usual = get_plural(locale_of(document.target)).plural_forms
    rule = catalogue.plural_rule() or (earlier and earlier.plural_rule()) or usual
    numbers = _numbers(rule)
    _set_header(catalogue, rule)
    reviewed = (
        {x.name: x.translations for x in earlier.entries if not x.is_fuzzy} if earlier else {}
    )
    is_foreign = not keeps and not document.is_target(catalogue.language)
    for entry in catalogue.entries:
        count = len(numbers) if "msgid_plural" in entry.fields else 1
        own, kept = entry.translations if keeps else [], reviewed.get(entry.name, [])
        if (len(own) == count and all(own)) or not entry.fields["msgid"]:
            continue
        texts: list[Later]
        if is_kept := len(kept) == count and all(kept) and not any(own):
            texts = [text.__str__ for text in kept]
        else:
            texts = _translations(document, entry, numbers)
            for at, text in enumerate(own[:count]):  # a person has done some of the forms
                texts[at] = text.__str__ if text else texts[at]
        stale = is_foreign or not any(entry.translations)
        _fill(catalogue.editor, entry, texts, not is_kept, stale and (is_foreign or count > 1))
    return catalogue.editor.writer(document.encoder())


def pairs(document: Document) -> Iterator[tuple[str | None, str, str]]:
    """The language, a source and its translation. A plural counts where there are two forms."""
    catalogue = _Catalogue(document)
    for entry in catalogue.entries:
        texts, done = [text for text in entry.name[1:] if text], entry.translations
        for pair in zip(texts, done if len(done) == len(texts) else done[:1], strict=False):
            if pair[1] and not entry.is_fuzzy:
                yield catalogue.language, *pair
