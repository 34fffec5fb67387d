"""Whether the headers of a compilation are still the same, without running the preprocessor."""

from __future__ import annotations

import hashlib
import os
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import TypedDict

_HAS_INCLUDE = re.compile(r'__has_include\s*\(\s*[<"]([^>"]+)')


class Dependencies(TypedDict):
    toolkit: str
    # The system's and the toolkit's many headers go by size and time, and all others by content.
    files: dict[str, str]
    # In each folder that is searched, the entries that might hide a header further on.
    folders: dict[str, list[str]]
    names: list[str]


def note_dependencies(
    source: str, files: list[str], include_dirs: list[str], start_ns: int
) -> Dependencies:
    runtime = next((path for path in files if path.endswith("/cuda_runtime.h")), "/usr/include/")
    toolkit = os.path.realpath(os.path.dirname(runtime)) + os.sep
    real = {f: os.path.realpath(f) + os.sep for f in {*map(os.path.dirname, files)}}
    installed = (toolkit, "/usr/include/", "/usr/lib/gcc/")
    own = {path for path in files if not real[os.path.dirname(path)].startswith(installed)}
    sought = _optional_headers(source, own)
    names = {name for path in (*files, *sought) for name in path.split(os.sep)}
    noted = {path: _fingerprint(path, path in own) for path in files}
    for path in own:
        with suppress(OSError):
            if start_ns < os.stat(path).st_ctime_ns:
                noted[path] = "changed while nvcc ran"
    searched = {*include_dirs, *map(os.path.dirname, own)}
    folders = {folder: _entries_among(folder, names) for folder in sorted(searched)}
    return {"toolkit": toolkit, "files": noted, "folders": folders, "names": sorted(names)}


def _optional_headers(source: str, files: Iterable[str]) -> list[str]:
    """The headers that __has_include looks for. If one appears later, the build changes."""
    texts = [source]
    for path in files:
        with suppress(OSError):
            texts.append(os.fsdecode(Path(path).read_bytes()))
    return [name for text in texts for name in _HAS_INCLUDE.findall(text)]


def is_complete(noted: Dependencies) -> bool:
    """A header that cannot be found again would never seem to change."""
    return bool(noted["files"]) and "missing" not in noted["files"].values()


def first_change(noted: Dependencies) -> str | None:
    """The path of a file or folder that has changed, if any."""
    for path, fingerprint in noted["files"].items():
        if _fingerprint(path, " " not in fingerprint) != fingerprint:
            return path
    names = set(noted["names"])
    for folder, entries in noted["folders"].items():
        if _entries_among(folder, names) != entries:
            return folder
    return None


def _fingerprint(path: str, by_contents: bool) -> str:
    """Only one that is by size and time has a space."""
    try:
        if not by_contents:
            status = os.stat(path)
            return f"{status.st_size} {status.st_mtime_ns}"
        return hashlib.sha256(Path(path).read_bytes()).hexdigest()
    except OSError:
        return "missing"


def _entries_among(folder: str, names: set[str], depth: int = 4) -> list[str]:
    try:
        found: Iterable[str] = sorted(names.intersection(os.listdir(folder))) if depth else ()
    except OSError:
        return []
    return [
        os.path.join(name, inner)
        for name in found
        for inner in ("", *_entries_among(os.path.join(folder, name), names, depth - 1))
    ]
