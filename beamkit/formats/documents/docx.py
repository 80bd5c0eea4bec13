"""Word's documents: the body, headers, footers, footnotes and endnotes."""

import re
from collections.abc import Callable
from dataclasses import replace

from beamkit.errors import DataError
from beamkit.formats.archive import archive_errors, open_archive, repacked
from beamkit.formats.documents.document import Document
from beamkit.formats.documents.docx_paragraph import Paragraph
from beamkit.formats.documents.xml import read_xml
from beamkit.formats.file import File

_WITH_TEXT = re.compile(
    r".*(wordprocessingml|ms-word)\.(.*\.main|header|footer|footnotes|endnotes)\+xml"
)


def read(document: Document) -> Callable[[], bytes]:
    name, data = document.file.name, document.file.data or b""

    def part(path: str) -> Document:
        with archive_errors(name, "a Word document", ".docx"):
            return replace(document, file=File(f"{name} ({path})", path, data=archive.read(path)))

    with archive_errors(name, "a Word document", ".docx"):
        archive = open_archive(name, data)
        if damaged := archive.testzip():
            raise DataError(f"{name} is damaged, in its part {damaged!r}. Save it again.")
    _, types, _ = read_xml(part("[Content_Types].xml"))
    own = [one for one in types.elements() if _WITH_TEXT.fullmatch(one.get("ContentType") or "")]
    if not own:
        raise DataError(f"{name} is an archive, but no Word document. Save it as .docx.")
    writers = {}
    for one in sorted(own, key=lambda one: "main+xml" not in (one.get("ContentType") or "")):
        path, first = (one.get("PartName") or "").lstrip("/"), len(document.segments)
        editor, root, write = read_xml(part(path))
        paragraphs = (
            x for x in root.descendants() if x.tag == root.tag.removesuffix(root.name) + "p"
        )
        stem = path.rpartition("/")[2].removesuffix(".xml")
        for number, element in enumerate(paragraphs, 1):
            Paragraph(editor, element).add_to(document, f"{stem}, paragraph {number}")
        writers[path] = write, document.segments[first:]

    def written() -> bytes:
        changes = {
            path: write()
            for path, (write, segments) in writers.items()
            if any(segment.is_changed for segment in segments)
        }
        return repacked(archive, changes) if changes else data

    return written
