"""An nvcc that runs while Python goes on.

No thread waits for it: a collection there would free PyCUDA's objects with no context current.
"""

from __future__ import annotations

import os
import shutil
import signal
import subprocess
import weakref
from pathlib import Path


class BackgroundBuild:
    """When it is dropped, nvcc is ended and `build_folder` is deleted."""

    def __init__(self, command: list[str], working_folder: Path, build_folder: Path) -> None:
        silent = subprocess.DEVNULL
        self._process = subprocess.Popen(
            command,
            cwd=working_folder,
            stdin=silent,
            stdout=silent,
            stderr=silent,
            start_new_session=True,
        )
        weakref.finalize(self, _discard, self._process, build_folder, os.getpid())

    def succeeds(self) -> bool:
        return self._process.wait() == 0


def _discard(process: subprocess.Popen[bytes], folder: Path, owner: int) -> None:
    if os.getpid() != owner:
        return
    if process.poll() is None:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()
    shutil.rmtree(folder, ignore_errors=True)
