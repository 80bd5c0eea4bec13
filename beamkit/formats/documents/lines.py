"""A folder's plain text files, line by line."""

import re
from collections.abc import Callable

from beamkit.formats.documents.document import Document
from beamkit.formats.documents.editor import Editor
from beamkit.formats.results import one_line


def read(document: Document) -> Callable[[], bytes]:
    editor = Editor(document.text())
    for line in re.finditer(r"\S(?:[^\r\n]*\S)?", editor.text):
        segment = document.add(f"line {editor.line(line.start())}", line[0], one_line)
        editor.replace(*line.span(), segment.changed)
    return editor.writer(document.encoder())
