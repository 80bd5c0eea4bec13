"""One string of a catalogue: plain, a format for printf, or an ICU message with cases."""

import re
from collections.abc import Callable
from typing import NamedTuple

from beamkit.errors import RowError
from beamkit.formats.documents.document import Document, Later, Segment
from beamkit.formats.documents.inline import Piece, Tagged
from beamkit.formats.documents.plurals import add_forms, categories

_DIRECTIVE = re.compile(
    r"%(?:%|#@\w+@|(?:\d+\$|\([^()]*\))?[-+#0',]*[\d*]*(?:\.[\d*]+)?(?:hh?|ll?|[zjtLq])?[A-Za-z@])"
)
_CHOICE = re.compile(r"\{\s*(\w+)\s*,\s*(plural|selectordinal|select)\s*,(?:\s*offset:\s*\d+)?")
_CASE = re.compile(r"(\s*)(=?[\w.-]+)(\s*)\{")
_END = re.compile(r"\s*\}")
_TOKEN = re.compile(r"''|'[{}#](?:[^']|'')*'|\{[^{}]*\}|[^'{}#]+|.", re.DOTALL)
_DEEPEST = 8
# A colour, a Ruby symbol, a path, a key or a class's name, a switch, and what has no letters.
_NOT_TEXT = re.compile(
    r"#[\dA-Fa-f]{3,8}|:\w+|\.{0,2}/[\w./-]+|[a-z\d-]+([._][a-z\d-]{2,})+(\.[A-Z]\w+)?"
    r"|true|false|[\W\d_]*"
)


def is_text(value: str) -> bool:
    return not _NOT_TEXT.fullmatch(value)


def as_format(source: str, translation: str) -> str:
    """Where the source has placeholders, a sign that the model adds must not be read as syntax."""
    if "%" in source and "%" not in _DIRECTIVE.sub("", source):
        known = sorted({"%%", *_DIRECTIVE.findall(source)}, key=len, reverse=True)
        signs = "|".join([*map(re.escape, known), "%"])
        translation = re.sub(signs, lambda found: found[0].ljust(2, "%"), translation)
    if "{" in source and any(translation.count(sign) > source.count(sign) for sign in "{}"):
        raise RowError(
            f"The translation has a brace that is no placeholder's: {translation!r:.200}."
        )
    if "{" in source and "'{" not in source:  # in ICU, l'{name} would quote the placeholder
        translation = re.sub(r"'(?=\{\w+[,}])", "’", translation)
    return translation


def add_plain(document: Document, key: str, text: str) -> Segment:
    return document.add(key, text, lambda translation: as_format(text, translation))


class _Choice(NamedTuple):
    """`heads` have each case's space before its name, and after it."""

    opening: str
    kind: str
    cases: dict[str, "_Message"]
    heads: dict[str, tuple[str, str]]
    closing: str


_Message = list[str | _Choice]


def _parse(text: str, at: int = 0, depth: int = 0) -> tuple[_Message, int]:
    """Up to the brace that closes it. Raises ValueError for what is no ICU message."""
    items: _Message = []
    while at < len(text) and text[at] != "}":
        if not (choice := _CHOICE.match(text, at)):
            token = _TOKEN.match(text, at)
            if not token or token[0] == "{":
                raise ValueError
            items.append(token[0])
            at = token.end()
            continue
        cases, heads, at = {}, {}, choice.end()
        while depth < _DEEPEST and (case := _CASE.match(text, at)):
            cases[case[2]], at = _parse(text, case.end(), depth + 1)
            heads[case[2]], at = (case[1], case[3]), at + 1
        if "other" not in cases or not (end := _END.match(text, at)):
            raise ValueError
        items.append(_Choice(choice[0], choice[2], cases, heads, end[0]))
        at = end.end()
    return items, at


def _spelled(item: str | _Choice) -> str:
    if isinstance(item, str):
        return item
    return _joined(item, {name: "".join(map(_spelled, one)) for name, one in item.cases.items()})


def _joined(choice: _Choice, cases: dict[str, str]) -> str:
    heads = {name: choice.heads.get(name, choice.heads["other"]) for name in cases}
    inner = (f"{name.join(heads[name])}{{{text}}}" for name, text in cases.items())
    return choice.opening + "".join(inner) + choice.closing


class _Icu:
    def __init__(self, document: Document):
        self._document = document

    def _sentence(self, key: str, message: _Message, counts: bool) -> Segment:
        """`counts` says that # is the number here."""
        pieces, inner = [], dict[int, Later]()
        for at, item in enumerate(message):
            if isinstance(item, _Choice):
                inner[at] = self._choice(key, item)
            is_words = isinstance(item, str) and not re.match(
                r"\{|'[{}#]|#" if counts else r"\{|'[{}#]", item
            )
            words = ("'" if item == "''" else str(item)) if is_words else ""
            pieces.append(Piece("text" if is_words else "whole", at, at + 1, words))
        tagged, doubles = Tagged(pieces), "''" in message

        def escape(words: str) -> str:
            words = re.sub("'" if doubles else r"'(?=['{}#]|\Z)|(?<=['{}#])'|\A'", "''", words)
            return re.sub(r"[{}#][{}#']*" if counts else r"[{}][{}']*", r"'\g<0>'", words)

        def markup(piece: Piece) -> str:
            translated = inner[piece.start]() if piece.start in inner else None
            return translated or _spelled(message[piece.start])

        def write(translation: str) -> str:
            tagged.check(translation)
            return tagged.written(translation, escape, markup)

        return self._document.add(key, tagged.text, write)

    def _choice(self, key: str, choice: _Choice) -> Later:
        cases, counts = choice.cases, choice.kind != "select"
        source, target = (
            categories(language, choice.kind == "selectordinal") if counts else {}
            for language in (self._document.source, self._document.target)
        )
        is_nested = any(isinstance(item, _Choice) for case in cases.values() for item in case)
        exact = {name: case for name, case in cases.items() if name.startswith("=")}
        own = cases if source == target else exact
        later = {name: self.add(f"{key}[{name}]", case, counts) for name, case in own.items()}
        forms = {
            name: numbers
            for name, numbers in ({} if own is cases else target).items()
            if name in cases or not numbers or any(f"={n}" not in exact for n in numbers)
        }
        if is_nested:
            for name in forms:
                later[name] = self.add(f"{key}[{name}]", cases.get(name, cases["other"]), counts)
        elif forms:
            later |= add_forms(
                forms,
                list(cases),
                lambda name, form: self._sentence(f"{key}[{name}]", cases[form], counts),
                inflect=choice.kind == "plural",
            )

        def written() -> str | None:
            texts = {name: text() for name, text in later.items()}
            sources = {n: "".join(map(_spelled, cases.get(n, cases["other"]))) for n in texts}
            if not any(texts.values()):
                return None
            return _joined(choice, {name: texts[name] or sources[name] for name in texts})

        return written

    def add(self, key: str, message: _Message, counts: bool = False) -> Later:
        """The words around a lone choice go into each case, so that the model reads sentences."""
        places = [at for at, item in enumerate(message) if isinstance(item, _Choice)]
        if len(places) != 1 or "#" in message:
            return self._sentence(key, message, counts).written
        before, choice, after = message[: places[0]], message[places[0]], message[places[0] + 1 :]
        assert isinstance(choice, _Choice)
        cases = {name: [*before, *case, *after] for name, case in choice.cases.items()}
        whole = choice._replace(cases=cases)
        later = self._choice(key, whole)
        return lambda: "".join(map(_spelled, message)) if (x := later()) == _spelled(whole) else x


def has_cases(text: str) -> bool:
    """Whether it is a valid ICU message with a plural or a select."""
    try:
        return bool(_CHOICE.search(text)) and _parse(text)[1] == len(text)
    except ValueError:
        return False


def add_message(document: Document, key: str, text: str) -> Later:
    if has_cases(text):
        return _Icu(document).add(key, _parse(text)[0])
    return add_plain(document, key, text).written


def if_changed(later: Later, source: str, spell: Callable[[str], str]) -> Later:
    return lambda: None if (text := later()) is None or text == source else spell(text)
