"""Remembering what transformers made of a model's small files, so that a later start needs none.

A folder's description holds while its files are untouched. That of a hub's model holds for a day,
or until another program has fetched a newer commit.
"""

import contextlib
import json
import os
import re
import time
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

from beamkit import cache

_HUB_SECONDS = 24 * 3600
_HUB_VARIABLES = ("HF_ENDPOINT", "HF_HOME", "HF_HUB_CACHE", "XDG_CACHE_HOME", "HOME")


class Description(NamedTuple):
    facts: list[Any]
    generation: dict[str, Any]
    commit: str | None
    has_tokenizer: bool
    light_tokenizer: tuple[str, dict[str, Any]] | None
    marian_tokenizer: tuple[dict[str, Any], dict[str, Any]] | None


def subject(name: str) -> str:
    """What the cache calls a model or an adapter."""
    return str(Path(name).resolve()) if os.path.isdir(name) else name  # noqa: PTH112


def _stamp(path: Path) -> list[int] | None:
    with contextlib.suppress(OSError):
        status = path.stat()
        return [status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino]
    return None


def stamps(name: str) -> dict[str, Any]:
    """Of a folder's files, which change with any write. Empty for what is no folder."""
    if not os.path.isdir(name):  # noqa: PTH112
        return {}
    files = (one for pattern in ("*", "*/*.jinja") for one in Path(subject(name)).glob(pattern))
    return {str(one): _stamp(one) for one in sorted(files) if one.is_file() and one.name[0] != "."}


def entry_for(name: str, revision: str | None) -> cache.Entry:
    """Call it before the files are read, so that a change while they are will show."""
    libraries = [version(library) for library in ("transformers", "tokenizers")]
    source = stamps(name) or [os.environ.get(variable) for variable in _HUB_VARIABLES]
    depends_on = cache.digest([cache.code_digest("models"), libraries, source])
    return cache.Entry("description", subject(name), revision or "", depends_on)


def recall(entry: cache.Entry) -> Description | None:
    if (found := entry.read()) is None:
        return None
    description, watched, read_at = found.value
    is_pinned = not watched or re.fullmatch("[0-9a-f]{40}", entry.variant)
    if not (is_pinned or 0 <= time.time() - read_at < _HUB_SECONDS):
        return None
    untouched = all(_stamp(Path(path)) == stamp for path, stamp in watched.items())
    return Description(*description) if untouched else None


def remember(entry: cache.Entry, description: Description, snapshot: Path | None) -> None:
    """Unless JSON would change it, as it would the tuples that key a sequence bias."""
    watched = {}
    if snapshot is not None:
        branch = snapshot.parents[1] / "refs" / (entry.variant or "main")
        watched = {str(path): _stamp(path) for path in (branch, *snapshot.iterdir())}
    with contextlib.suppress(OSError, TypeError, ValueError):
        if json.loads(json.dumps(description.generation)) == description.generation:
            entry.write(lambda _: [description, watched, time.time()])
