"""Plain punctuation in place of typographic, for models whose training text was normalised."""

import re
from collections.abc import Collection

_FORMS = {
    "'": "‘’‚‛‹›ʼʻ′´＇",
    '"': "“”„‟«»″〝〞「」『』《》〈〉＂",
    "-": "‐‑‒–−﹣－",
    " - ": "—―⸺",
    "...": "…⋯",
    ".": "。．",
    ",": "、，",
    ":": "：",
    ";": "；",
    "!": "！",
    "?": "？",
    "(": "（〔【",
    ")": "）〕】",
}
PLAIN = {mark: plain for plain, marks in _FORMS.items() for mark in marks}

# Spaces that go with a mark: those around a long dash, and those inside French quotation marks.
# German turns its guillemets round, and the spaces there are between words.
_WITH_SPACES = re.compile(
    r"(?<![^\s(\[])[«‹][^\S\n]+"
    r"|(?<!\s)[^\S\n]+[»›](?![^\s.,;:!?)\]])"
    r"|(?:(?<!\s)[^\S\n]+)?[—―⸺]+[^\S\n]*"
    f"|[{''.join(PLAIN)}]"
)


def plainly(text: str, marks: Collection[str]) -> str:
    """The text with each of `marks` in its plain form."""

    def plain(match: re.Match[str]) -> str:
        if (mark := match[0].strip()[0]) not in marks:
            return match[0]
        form = PLAIN[mark].lstrip() if match.start() == 0 else PLAIN[mark]
        return form.rstrip() if match.end() == len(text) else form

    return _WITH_SPACES.sub(plain, text) if marks else text
