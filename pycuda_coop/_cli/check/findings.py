"""Prints each finding once, and the summary."""

from __future__ import annotations

import os
import sys
import threading
from collections import Counter
from collections.abc import Hashable

from ..._errors import caller

_MOST_LISTED = 5


def callers_line() -> str:
    frame, _ = caller()
    return f"{frame.f_code.co_filename}:{frame.f_lineno}" if frame else "?"


def counted(count: int, one: str, several: str) -> str:
    return f"{count} {one if count == 1 else several}"


class Findings:
    def __init__(self) -> None:
        # A copy, since pytest and its like redirect the descriptor itself.
        self._descriptor = os.dup(sys.stderr.fileno())
        self._lock = threading.RLock()
        self._found: set[Hashable] = set()
        self._notes: set[str] = set()
        self._checked = 0
        self._unchecked: Counter[str] = Counter()

    def __len__(self) -> int:
        return len(self._found)

    def add(self, message: str, *, kind: Hashable = None, line: str | None = None) -> None:
        """`kind` stands for a message that has values in it. `line` defaults to the caller's."""
        line = line or callers_line()
        with self._lock:
            if (line, kind or message) not in self._found:
                self._found.add((line, kind or message))
                self._print(f"{line}: {message}")

    def note(self, message: str) -> None:
        """Of something that cannot be checked."""
        with self._lock:
            if message not in self._notes:
                self._notes.add(message)
                self._print(f"note: {message}")

    def count_launch(self, kernel: str, *, is_checked: bool) -> None:
        with self._lock:
            if is_checked:
                self._checked += 1
            else:
                self._unchecked[kernel] += 1

    def exit_status(self, own_status: int) -> int:
        if self._found:
            return 1
        return own_status or (0 if self._checked else 2)

    def summarize(self) -> None:
        summary = (
            f"{counted(len(self), 'mistake', 'mistakes')} found, "
            f"{counted(self._checked, 'launch', 'launches')} checked"
        )
        if not (self._found or self._checked):
            summary = (
                "nothing was checked: this process has launched no kernel whose source is known. "
                "Launches in other processes are not seen"
            )
        if self._unchecked:
            names = ", ".join(f'"{name}"' for name, _ in self._unchecked.most_common(_MOST_LISTED))
            more = " and more" * (len(self._unchecked) > _MOST_LISTED)
            summary += (
                f". {self._unchecked.total()} could not be checked, for lack of a SourceModule: "
                f"{names}{more}"
            )
        self._print(summary + ".")

    def _print(self, text: str) -> None:
        os.write(self._descriptor, f"pycuda_coop check: {text}\n".encode(errors="replace"))
