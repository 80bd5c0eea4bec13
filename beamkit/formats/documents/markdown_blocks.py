"""Blocks that sites add to Markdown, where CommonMark would take code for words or the reverse."""

import re

from markdown_it import MarkdownIt, rules_block
from markdown_it.rules_block import StateBlock

# The first line of Jekyll's and Hugo's code, or of maths, and what ends each.
_CODE = {
    r"\{%-?\s*(highlight|codeblock|comment)\b": r"\{%-?\s*end(highlight|codeblock|comment)\b",
    r"\{\{[<%]\s*highlight\b": r"\{\{[<%]\s*/\s*highlight\b",
    r"\$\$\s*\Z": r"\$\$",
}
_LONGEST_CODE = 2000
_INDENTING = re.compile(
    r'(?P<footnote>\[\^[^\]\s]+\]:)|===[!+]* +"|(?:!!!|\?\?\?\+?) +[\w -]+(?:"(?P<title>.+)")?\s*\Z'
)


def _line(state: StateBlock, number: int) -> str:
    return state.src[state.bMarks[number] + state.tShift[number] : state.eMarks[number]]


def _code(state: StateBlock, first: int, last: int, silent: bool) -> bool:
    for opening, closing in _CODE.items():
        if (found := re.match(opening, _line(state, first))) and not state.is_code_block(first):
            for number in range(first, min(last, first + _LONGEST_CODE)):
                if re.search(closing, _line(state, number)[found.end() * (number == first) :]):
                    state.line = state.line if silent else number + 1
                    return True
    return False


def _indenting(state: StateBlock, first: int, last: int, silent: bool) -> bool:
    """A footnote, or MkDocs' admonition or tab. What is indented under it is Markdown."""
    if state.is_code_block(first) or not (found := _INDENTING.match(_line(state, first))):
        return False
    if silent:
        return True
    outer, state.line = state.blkIndent, first + 1
    if found["footnote"]:
        rules_block.paragraph(state, first, last, False)
    elif found["title"]:
        token = state.push("title", "", 0)
        token.content, token.map = found["title"], [first, first + 1]
    state.blkIndent = state.sCount[first] + 4
    state.md.block.tokenize(state, state.line, last)
    state.blkIndent = outer
    return True


def add_blocks(md: MarkdownIt) -> None:
    """An admonition's title becomes a token of the type `title`."""
    for rule in (_code, _indenting):
        md.block.ruler.before("table", rule.__name__, rule, {"alt": ["paragraph", "reference"]})
