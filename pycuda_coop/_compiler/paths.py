"""Folders under names that nvcc can take. It hands them to a shell, and splits them at commas."""

from __future__ import annotations

import os
import re
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

_SAFE = re.compile(r"[\w./+@-]+", re.ASCII)
_INCLUDE_FLAG = "-I|-isystem|-iquote|-idirafter|--include-path|--system-include"
_JOINED_FOLDER = re.compile(rf"((?:{_INCLUDE_FLAG})=?)(.+)", re.DOTALL)
_NAMED_FOLDERS = re.compile(rf"""(?:^|[\s,="'])(?:{_INCLUDE_FLAG})[\s=,]*("[^"]*"|[^\s"']+)""")


def absolute(path: str) -> str:
    """Keeps "..". os.path.abspath() would drop "link/..", and so name another folder."""
    return str(Path(path).absolute())


def new_build_folder() -> Path:
    is_safe = _SAFE.fullmatch(os.path.realpath(tempfile.gettempdir()))
    return Path(tempfile.mkdtemp(dir=None if is_safe else "/tmp"))


def _split_at_folders(options: list[str]) -> Iterator[tuple[str, str | None]]:
    """Each option, as a flag and what may be the folder behind it."""
    for previous, word in zip(["", *options], options, strict=False):
        if re.fullmatch(_INCLUDE_FLAG, previous):
            yield "", word
        elif match := _JOINED_FOLDER.fullmatch(word):
            yield match[1], match[2]
        else:
            yield word, None


def folders_in(options: list[str]) -> list[str]:
    """All that these may have the preprocessor search. One too many does no harm."""
    whole = [folder for _, folder in _split_at_folders(options) if folder]
    lists = _NAMED_FOLDERS.findall(" ".join(options))
    parts = [part for each in lists for part in each.strip('"').split(",")]
    return [absolute(folder) for folder in whole + parts]


class Links:
    """Those in one build folder."""

    def __init__(self, build_folder: Path, working_folder: Path) -> None:
        self._build_folder, self._working_folder = build_folder, working_folder
        self._targets: dict[str, str] = {}

    def safe_name(self, folder: str) -> str:
        if _SAFE.fullmatch(folder):
            return folder
        link = self._build_folder / f"include-{len(self._targets)}-link"
        self._targets[str(link)] = target = str(self._working_folder / folder)
        link.symlink_to(target)
        return str(link)

    def in_options(self, options: Iterable[str]) -> Iterator[str]:
        """What is no folder's exact name is in nvcc's own syntax, as in -I"a b" or -Ia,b."""
        for flag, folder in _split_at_folders(list(options)):
            is_folder = folder is not None and os.path.isdir(self._working_folder / folder)
            yield flag + (self.safe_name(folder) if folder and is_folder else folder or "")

    def with_own_names(self, text: str) -> str:
        for link, target in self._targets.items():
            text = text.replace(link, target)
        return text
