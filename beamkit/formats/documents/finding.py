"""Which documents a job's input is, if it is any."""

import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from beamkit.errors import DataError, UsageError
from beamkit.formats.documents import KINDS, UNHANDLED, kind_of
from beamkit.formats.file import File
from beamkit.formats.files import Files
from beamkit.formats.output import is_regular
from beamkit.formats.tables import format_of, suffix_of
from beamkit.formats.tables.json import is_catalogue
from beamkit.messages import listed, warn

# In a folder, these hold settings and other people's code.
_NOT_CONTENT = {
    *("node_modules", "package.json", "package-lock.json", "tsconfig.json", "composer.json"),
    *("mkdocs.yml", "_config.yml", "pubspec.yaml", "l10n.yaml", "docker-compose.yml"),
    *("gradle.properties", "requirements.txt", "robots.txt", "CMakeLists.txt"),
}
_OF_A_DATASET = ("state.json", "dataset_dict.json")


class Found(NamedTuple):
    """Each file's `format` is its kind. They are written `as_table`, or else as what they are."""

    files: list[File]
    folder: Path | None
    as_table: bool


def _is_own_kind(path: Path, kind: str, output: Path | None) -> bool:
    if output is None or not (is_regular(output) or output.is_dir()):
        return True
    return kind_of(output) == kind or suffix_of(output) == suffix_of(path) != ""


def _file_kind(path: Path, files: Files, output: Path | None, as_rows: bool) -> str | None:
    """`as_rows` says that the options are those of a table."""
    suffix, options = suffix_of(path), files.options
    if options.input_format:
        return options.input_format if options.input_format in KINDS else None
    if suffix in UNHANDLED:
        raise DataError(f"{path} is {UNHANDLED[suffix]}.")
    if (kind := kind_of(path)) is None:
        return None
    is_table_too = KINDS[kind].has_lines or suffix == ".json"
    if is_table_too and (as_rows or not _is_own_kind(path, kind, output)):
        return None
    if suffix == ".json":
        file = File(str(path), str(path), options=options)
        return kind if not options.json_key and is_catalogue(file, output is None) else None
    return kind


def _walk(folder: Path, is_written: Callable[[Path], bool]) -> Iterator[Path]:
    """A link to a folder is not followed."""
    try:
        inside = sorted(folder.iterdir())
    except OSError as error:
        raise DataError(f"Cannot read {folder}: {error.strerror}.") from error
    for path in inside:
        if not path.name.startswith((".", "~$")) and not is_written(path):
            is_folder = path.is_dir() and not path.is_symlink() and path.name not in _NOT_CONTENT
            yield from _walk(path, is_written) if is_folder else [path]


def _kind_in_folder(path: Path, files: Files) -> str | None:
    kind, asked = kind_of(path), files.options.input_format
    if not path.is_file() or path.name in _NOT_CONTENT:
        return None
    file = File(str(path), str(path), options=files.options, shared=True)
    kind = "lines" if suffix_of(path) == ".txt" else kind
    if asked:
        names = kind, {"yaml": "strings", "lines": "text"}.get(kind or "")
        return kind if asked in names else None
    if kind == "android":
        head = next(file.blocks(), b"").replace(b"\0", b"")
        return kind if b"<resources" in head or b"<xliff" in head else None
    if suffix_of(path) == ".json":
        return kind if is_catalogue(file) else None
    return kind


def _in_folder(
    folder: Path, files: Files, code_page: str | None, is_written: Callable[[Path], bool]
) -> list[File]:
    kinds = {path: _kind_in_folder(path, files) for path in _walk(folder, is_written)}
    if not any(kinds.values()):
        raise DataError(f"{folder} has no documents to translate, and is no saved dataset.")
    if others := [str(path.relative_to(folder)) for path, kind in kinds.items() if not kind]:
        warn(f"These in {folder} are neither translated nor copied: {listed(others, 10)}.")
    return [files.document(path, kind, code_page, True) for path, kind in kinds.items() if kind]


def find_documents(
    data: object,
    files: Files,
    output: Path | None,
    *,
    as_table: bool,
    has_column: bool,
    code_page: str | None,
    is_written: Callable[[Path], bool],
) -> Found | None:
    """None for rows. `is_written` tells a folder's own translations from its sources."""
    if not isinstance(data, os.PathLike) or str(data).startswith("hf:"):
        return None
    if os.path.isdir(path := Path(data)):  # noqa: PTH112 (it raises nothing)
        if any((path / name).is_file() for name in _OF_A_DATASET):
            return None
        is_named_so = output and (format_of(output) != "text" or suffix_of(output) == ".txt")
        if not (as_table := as_table or bool(is_named_so)) and output is None:
            raise UsageError(f"{path} is a folder. Name another for its translation with --output.")
        return Found(_in_folder(path, files, code_page, is_written), path, as_table)
    if (kind := _file_kind(path, files, output, as_table or has_column)) is None:
        return None
    as_table = as_table or not _is_own_kind(path, kind, output)
    return Found([files.document(path, kind, code_page)], None, as_table)
