"""The names of file formats. Imports nothing heavy, so the command line can use it."""

from pathlib import Path

INPUT_FORMATS = ("text", "csv", "tsv", "json", "jsonl", "xlsx", "parquet", "arrow")
OUTPUT_FORMATS = (*INPUT_FORMATS, "moses")
BINARY_FORMATS = ("xlsx", "parquet", "arrow")

_SUFFIXES = {f".{name}": name for name in OUTPUT_FORMATS} | {
    ".tab": "tsv",
    ".ndjson": "jsonl",
    ".xlsm": "xlsx",
    ".feather": "arrow",
}


def is_gzipped(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


def format_of(path: Path) -> str:
    """By the suffix, under any `.gz`. One that is not known, as in `news.en`, is text."""
    return _SUFFIXES.get((Path(path.stem) if is_gzipped(path) else path).suffix.lower(), "text")
