"""Marks inside words: backslash escapes, and the `&` or `_` of a menu's access key."""

import re
from collections.abc import Callable, Sequence

from beamkit.text.spans import Span, blanked, edited

_ESCAPED = re.compile(r"""\\(?:["']|u([\dA-Fa-f]{4}))""")
_LETTER = r"[^\W\d_]"
_ACCESS_KEY = re.compile(
    rf"(?<![^\s(\"'/-])(?:[&~](?={_LETTER}+(?![\w=]))|_(?={_LETTER}+(?!\w|\.\w|/)))"
    # Inside a word, unlike AT&T, b&b or snake_case.
    rf"|(?<={_LETTER})&(?=[^\W\d_A-Z]+(?![\w=]))(?:(?<=\w\w&)|(?<=[A-Z]&)|(?=\w\w))"
    rf"|(?<!\w)(?=[A-Z][a-z]*_[a-z]+(?!\w|\.\w))[A-Za-z]+(_)"
)
_LONGEST_LABEL = 100
_MOST_WORDS_WITH_LOWER_KEY = 4  # beyond that, `_static` is more likely a name


def _access_key(bare: str) -> int | None:
    if len(bare) > _LONGEST_LABEL or len(found := list(_ACCESS_KEY.finditer(bare))) != 1:
        return None
    at = found[0].end() - 1
    if bare[at] != "&" and not found[0][1] and not bare[at + 1].isupper():
        return at if len(bare.split()) <= _MOST_WORDS_WITH_LOWER_KEY else None
    return at


class Unescaped:
    """`text` has plain words. `restore` gives a translation the escapes and the access key."""

    def __init__(self, original: str, find: Callable[[str], Sequence[Span]]):
        self.text, self._find = original, find
        self._quotes, self._has_codes, self._key = "", False, ""
        if not re.search(r"[\\&_~]", original):
            return
        spans = find(original)
        codes = [s for s in spans if self._is_letter(original, s)]
        bare = blanked(original, [span for span in spans if span not in codes], "\0")
        edits = [
            (*one.span(), chr(int(one[1], 16)) if one[1] else one[0][1], False)
            for one in _ESCAPED.finditer(bare)
        ]
        if any(text in "\"'" for _, _, text, _ in edits):
            self._quotes = "".join(q for q in "\"'" if q not in _ESCAPED.sub("", bare))
        self._has_codes = bool(codes)
        if (at := _access_key(bare)) is not None:
            self._key = original[at : at + 2]
            edits.append((at, at + 1, "", False))
        self.text = edited(original, [], edits)[0]

    @staticmethod
    def _is_letter(text: str, span: Span) -> bool:
        """Whether it is the code of a letter, or of an apostrophe."""
        code = _ESCAPED.fullmatch(text, span.start, span.end)
        char = chr(int(code[1], 16)) if code and code[1] else ""
        return char.isalpha() or char == "’"

    def _with_key(self, text: str) -> str:
        """On the source's letter if the translation has it, and at a word's start if it can be."""
        bare, letter = blanked(text, self._find(text), "\0"), re.escape(self._key[1])
        for pattern in (rf"\b{letter}", letter, "[a-z]"):
            for found in re.finditer(pattern, bare, re.IGNORECASE):
                if not re.match(r"\w+;", bare[found.start() :]):  # it would read as an entity
                    return text[: found.start()] + self._key[0] + text[found.start() :]
        end = len(text.rstrip(" .…:："))
        return f"{text[:end]}({self._key.upper()}){text[end:]}"

    def restore(self, text: str) -> str:
        if self._key:
            text = self._with_key(text)
        if not (self._quotes or self._has_codes):
            return text
        bare = blanked(text, self._find(text), "\0")
        edits = [
            (at, at + 1, f"\\{char}" if char.isascii() else f"\\u{ord(char):04x}", False)
            for at, char in enumerate(bare)
            if char in self._quotes or (self._has_codes and 0x7F < ord(char) <= 0xFFFF)
        ]
        return edited(text, [], edits)[0]
