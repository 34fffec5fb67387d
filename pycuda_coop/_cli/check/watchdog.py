"""A thread that reports what the program cannot, because it is blocked or does not wait."""

from __future__ import annotations

import threading
import time

from .deadline import Deadline
from .findings import Findings
from .kernels import Launch

_POLL_SECONDS = 0.1


class Watchdog:
    def __init__(self, findings: Findings, timeout: float) -> None:
        self._findings, self._timeout = findings, timeout
        self.deadlines: list[Deadline] = []  # A kernel may outlive its module's Python object.
        self._running: dict[int, tuple[Launch, float]] = {}  # By the thread that waits for it.
        self._has_started = False

    def start(self) -> None:
        """Not before the first launch: Python warns of a fork in a process that has threads."""
        if not self._has_started:
            self._has_started = True
            threading.Thread(target=self._watch, daemon=True).start()

    def begin_wait(self, launch: Launch) -> None:
        self._running[threading.get_ident()] = launch, time.monotonic()

    def end_wait(self) -> None:
        self._running.pop(threading.get_ident(), None)

    def _watch(self) -> None:
        while True:
            time.sleep(_POLL_SECONDS)
            for deadline in self.deadlines:
                deadline.poll()
            for launch, start in list(self._running.values()):
                self._check_duration(launch, time.monotonic() - start)

    def _check_duration(self, launch: Launch, seconds: float) -> None:
        # The deadline of a grid.sync() knows more, so it gets the time to report first.
        deadline = launch.kernel.deadline if launch.kernel else None
        limit = 2 * self._timeout + 1 if deadline else self._timeout
        if seconds <= limit:
            return
        running = f'"{launch.name}" is still running after {limit:g} s'
        if deadline and deadline.has_expired():
            self._findings.note(
                f"{launch.line}: {running}. Some blocks have given up in grid.sync(), and the "
                "others are named once they end."
            )
        else:
            self._findings.add(
                f"{running}. Look for a loop that waits for another block, as a hand-made barrier "
                "does: only a cooperative launch has all its blocks running at once. If it is only "
                "slow, raise --timeout.",
                line=launch.line,
            )
