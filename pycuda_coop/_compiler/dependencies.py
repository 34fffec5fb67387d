"""Whether the headers of a compilation are still the same, without running the preprocessor."""

from __future__ import annotations

import hashlib
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import TypedDict

_HAS_INCLUDE = re.compile(r'__has_include\s*\(\s*[<"]([^>"]+)')
_HAS_INCLUDE_OF_MACRO = re.compile(r"__has_include\s*\(\s*\w")
_DIRECTIVE = re.compile(r"^[ \t]*#.*", re.MULTILINE)
_FILE_NAME = re.compile(r"[\w./+-]+")


class Dependencies(TypedDict):
    toolkit: str
    # The system's and the toolkit's many headers go by size and time, and all others by content.
    files: dict[str, str]
    # In each folder that is searched, the entries that might hide a header further on.
    folders: dict[str, list[str]]
    names: list[str]


def note_dependencies(
    source: str, flags: list[str], files: list[str], include_dirs: list[str], start_ns: int
) -> Dependencies:
    runtime = next((path for path in files if path.endswith("/cuda_runtime.h")), "/usr/include/")
    toolkit = os.path.realpath(os.path.dirname(runtime)) + os.sep
    real = {f: os.path.realpath(f) + os.sep for f in {*map(os.path.dirname, files)}}
    installed = (toolkit, "/usr/include/", "/usr/lib/gcc/")
    own = {path for path in files if not real[os.path.dirname(path)].startswith(installed)}
    sought = _optional_headers(source, flags, own)
    names = {name for path in (*files, *sought) for name in path.split(os.sep)}
    noted = {path: _fingerprint(path, path in own) for path in files}
    for path in own:
        with suppress(OSError):
            if start_ns < os.stat(path).st_ctime_ns:
                noted[path] = "changed while nvcc ran"
    searched = {*include_dirs, *map(os.path.dirname, own)}
    folders = {folder: _contents(folder, names) for folder in sorted(searched)}
    return {"toolkit": toolkit, "files": noted, "folders": folders, "names": sorted(names)}


def _optional_headers(source: str, flags: list[str], files: Iterable[str]) -> list[str]:
    """The headers that __has_include looks for. If one appears later, the build changes."""
    texts = [source]
    for path in files:
        with suppress(OSError):
            texts.append(os.fsdecode(Path(path).read_bytes()))
    sought = [name for text in texts for name in _HAS_INCLUDE.findall(text)]
    if any(map(_HAS_INCLUDE_OF_MACRO.search, texts)):
        # The header's name is a macro, so watch every word of the directives and the options.
        lines = (line for text in texts for line in _DIRECTIVE.findall(text))
        sought += _FILE_NAME.findall(" ".join([*lines, *flags]))
    return sought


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
        if _contents(folder, names) != entries:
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


def _contents(folder: str, names: set[str]) -> list[str]:
    """The folder's entries among `names`, and the target of each link.

    gcc gives a system header only by its real path, so a moved link would otherwise go unnoticed.
    """
    return [os.path.realpath(folder), *sorted(_entries_among(folder, names))]


def _entries_among(folder: str, names: set[str], depth: int = 4) -> Iterator[str]:
    with suppress(OSError), os.scandir(folder) as entries:
        for entry in entries:
            target = os.path.realpath(entry) if entry.is_symlink() else ""
            if entry.name in names or (target and os.path.basename(target) in names):
                yield f"{entry.path} {target}"
                if depth > 1:
                    yield from _entries_among(entry.path, names, depth - 1)
