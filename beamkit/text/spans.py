"""The stretches of a text that must come out of translation as they went in."""

import re
from collections.abc import Iterable
from typing import Literal, NamedTuple

# `block` ends a sentence. `open` and `close` are inline tags. `slot` is a placeholder that is
# filled by its position, and `symbol` is a run of characters that the model lacks.
Kind = Literal["block", "open", "close", "slot", "value", "symbol"]


class Span(NamedTuple):
    start: int
    end: int
    kind: Kind


_BLOCK_TAGS = (
    "p|br|hr|div|li|ul|ol|dl|dt|dd|table|thead|tbody|tr|td|th|h[1-6]|title|section|article|header"
    "|footer|blockquote|option|html|head|body"
)
_ATTRIBUTES = r"""(?:\s(?:[^<>"']|"[^"]{0,2000}"|'[^']{0,2000}'){0,2000}+)?"""
_BB_TAGS = "b|i|u|s|url|color|size|quote"
_PRINTF = r"[-+#0]{0,3}\d{0,3}(?:\.\d{1,2})?(?:hh?|ll?|z)?[sdiufFeEgGxXcr@]"
_CASE = r"(?:=\d+|\w+)\s*\{"
_ICU_OPENING = rf"\{{\s*\w+\s*,\s*(?:plural|select|selectordinal)\s*,\s*(?:offset:\d+\s*)?{_CASE}"

# The first that matches at a place wins.
_PATTERNS: list[tuple[Kind, str]] = [
    ("block", r"<!--.{0,2000}?-->|<(?i:script|style)\b.{0,20000}?</(?i:script|style)>"),
    ("block", rf"</?(?i:{_BLOCK_TAGS}){_ATTRIBUTES}/?>|(?:\\r)?\\n|\{{%[^{{}}]{{1,200}}%\}}"),
    ("block", _ICU_OPENING),
    ("value", r"<code>[^<]{0,2000}</code>|`[^`\n]{1,500}`|<https?://[^\s<>]+>"),
    ("value", rf"<\w[\w:.-]*{_ATTRIBUTES}(?:/>|(?<=/)>)|<(?i:img|input){_ATTRIBUTES}>"),
    ("close", rf"</\w[\w:.-]*\s*>|\[/(?:{_BB_TAGS})\]|\]\([^\s()]{{1,2000}}\)"),
    ("open", rf"<[A-Za-z][\w:.-]*{_ATTRIBUTES}>|<\d+>|\[(?:{_BB_TAGS})(?:=[^\]\s]{{1,500}})?\]"),
    ("open", r"\[(?=[^\[\]]{1,500}\]\([^\s()]{1,2000}\))"),
    ("value", r"(?:(?:https?|ftp)://|\bwww\.)(?:[^\s<>\"()，。]|\([^\s()]*\))+(?<![.,;:!?'’”\]])"),
    ("value", r"(?<![\w.+-])[\w.+-]{1,64}@[\w-]{1,63}(?:\.[\w-]{1,63})+"),
    ("slot", r"\{(?:[:!][^{}\s]{1,20})?\}"),
    (
        "value",
        r"\{\{[^{}]{1,200}\}\}\}?|[$%#]?\{\s?[\w$@][^{}\s]{0,100}(?:,\s?[^{},]{1,40}){0,2}\s?\}",
    ),
    ("value", rf"%(?:\d+\$|\(\w+\)){_PRINTF}|%[A-Z][A-Z_\d]+%|(?<!\d)%\d\d?(?![\d.]*[\w$])|%%"),
    ("slot", rf"(?<!\d)%{_PRINTF}"),
    ("value", r"(?<!\w)\$[A-Za-z_]\w*|&(?:[A-Za-z]\w{1,30}|#\d{1,7}|#x[\dA-Fa-f]{1,6});|\\t"),
]
# Only inside an ICU plural or select: the joints between its cases, and its number.
_ICU: list[tuple[Kind, str]] = [("block", rf"\}}\s*{_CASE}|\}}\s*\}}"), ("value", "#")]


def _compile(patterns: list[tuple[Kind, str]]) -> re.Pattern[str]:
    groups = (f"(?P<{kind}_{at}>{pattern})" for at, (kind, pattern) in enumerate(patterns))
    return re.compile("|".join(groups), re.DOTALL)


_PLAIN, _WITH_ICU = _compile(_PATTERNS), _compile([*_PATTERNS, *_ICU])
_MAY_HAVE_ONE = re.compile(r"[<\[{%$&@`\\]|://|www\.")


def find_spans(text: str) -> list[Span]:
    """Placeholders, tags, entities, URLs, e-mail addresses and code, in order."""
    if not _MAY_HAVE_ONE.search(text):
        return []
    pattern = _WITH_ICU if re.search(_ICU_OPENING, text) else _PLAIN
    return [
        Span(*match.span(), match.lastgroup.split("_")[0])  # type: ignore[arg-type, union-attr]
        for match in pattern.finditer(text)
    ]


def blanked(text: str, spans: Iterable[Span], filler: str = " ") -> str:
    """The text with each span's characters replaced, so that positions stay as they are."""
    pieces, at = [], 0
    for span in spans:
        pieces += [text[at : span.start], filler * (span.end - span.start)]
        at = span.end
    return "".join(pieces) + text[at:]
