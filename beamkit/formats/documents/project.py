"""One or more documents on their way into one language: a job's rows, and the files to write."""

import contextlib
import itertools
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from beamkit.errors import DataError, UsageError
from beamkit.formats.documents import KINDS
from beamkit.formats.documents.document import Document, Segment
from beamkit.formats.documents.finding import Found
from beamkit.formats.file import File
from beamkit.formats.output import check_output, is_regular, open_folder, open_output
from beamkit.formats.results import Outcome, encoded
from beamkit.formats.source import Chunk, Source, from_texts
from beamkit.messages import warn
from beamkit.text.languages import Language

Chunks = Iterable[tuple[Chunk, list[Outcome]]]


class _Part(NamedTuple):
    name: str
    output: Path | None
    segments: list[Segment]
    write: Callable[[], bytes]


class Project:
    """Reads every document at once, so that a fault is found before any work is done."""

    def __init__(
        self,
        found: Found,
        output: Path | None,
        languages: tuple[Language, Language],
        retranslate: bool = False,
        limit: int | None = None,
    ):
        self._found, self._output, self._limit = found, output, limit
        self._parts = [self._part(file, languages, retranslate) for file in found.files]

    def _part(self, file: File, languages: tuple[Language, Language], retranslate: bool) -> _Part:
        name, output = file.name, None if self._found.as_table else self._output
        if self._found.folder:
            name = (place := Path(file.path).relative_to(self._found.folder)).as_posix()
            output = output and output / (
                place.with_suffix(".po") if place.suffix == ".pot" else place
            )
        is_there = output and is_regular(output) and output.exists()
        earlier = File(str(output), str(output)) if is_there else None
        document = Document(file, *languages, retranslate, earlier)
        try:
            write = KINDS[file.format].module.read(document)
        except RecursionError:
            raise DataError(f"{file.name} is nested too deeply to be read.") from None
        if not (document.segments or self._found.folder):
            warn(f"{file.name} has no text that needs translating.")
        return _Part(name, output, document.segments, write)

    def check_outputs(self, others: Iterable[Path | None]) -> None:
        """`others` are all the files that the job reads, and those that it writes too."""
        if not (self._found.folder and self._output):
            return check_output(self._output, others)
        if self._output.exists() and not self._output.is_dir():
            raise UsageError(f"{self._output} is a file, and a folder is translated into a folder.")
        taken = {path.resolve(): f"would replace {path}" for path in others if path}
        for part in self._parts:
            assert part.output
            check_output(part.output, ())
            if problem := taken.get(place := part.output.resolve()):
                raise UsageError(f"The translation of {part.name}, {part.output}, {problem}.")
            taken[place] = f"is also that of {part.name}"

    def _segments(self) -> Iterator[tuple[_Part, Segment]]:
        pairs = ((part, segment) for part in self._parts for segment in part.segments)
        return itertools.islice(pairs, self._limit)

    @property
    def source(self) -> Source:
        def rows() -> Iterator[dict[str, str]]:
            for part, one in self._segments():
                row = {"file": part.name, "key": one.key, "text": one.text}
                yield {name: encoded(row[name]).decode() for name in columns}

        columns = ["file", "key", "text"] if self._found.folder else ["key", "text"]
        name = str(self._found.folder or self._parts[0].name)
        return from_texts(name, columns, sum(1 for _ in self._segments()), rows)

    def place(self, row: int) -> str:
        """For messages. Rows count from 0."""
        part, segment = next(itertools.islice(self._segments(), row, None))
        return f"{part.name}, {segment.key!r:.80}"

    def taking(self, chunks: Chunks) -> Chunks:
        """Gives each segment its translation. One that cannot stand in its place has failed."""
        segments = (segment for _, segment in self._segments())
        for chunk, outcomes in chunks:
            yield chunk, [next(segments).take(outcome) for outcome in outcomes]

    @contextlib.contextmanager
    def writing(self, written: Callable[[], None]) -> Iterator[None]:
        """Holds the output against other runs, and writes it at the end."""
        if not (self._found.folder and self._output):
            with open_output(self._output, written) as file:
                yield
                file.write(self._parts[0].write())
            return
        with open_folder(self._output, written):
            yield
            for part in self._parts:
                with open_output(part.output) as file:
                    file.write(part.write())
