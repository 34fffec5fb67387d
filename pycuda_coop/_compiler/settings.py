"""What changes a build besides nvcc's command line: the environment, and files of options."""

from __future__ import annotations

import os
import re
from pathlib import Path

from .paths import absolute

# nvcc.profile adds to most of these.
_FLAG_VARIABLES = (
    "NVCC_PREPEND_FLAGS",
    "NVCC_APPEND_FLAGS",
    "INCLUDES",
    "SYSTEM_INCLUDES",
    "CUDAFE_FLAGS",
    "NVVM_FLAGS",
    "PTXAS_FLAGS",
)
_PATH_VARIABLES = ("CPATH", "CPLUS_INCLUDE_PATH")
_VARIABLES = (*_FLAG_VARIABLES, *_PATH_VARIABLES, "NVCC_CCBIN")
_OPTIONS_FILE = re.compile(r"--options-file|(?:^|[\s,=])(?:-optf|@)")
_WORD = re.compile(r'"([^"]*)"|([^\s,=@"]+)')


class Environment:
    """A copy of nvcc's environment variables, so that all compiles of a module see the same."""

    def __init__(self) -> None:
        self.variables = {name: os.environ[name] for name in _VARIABLES if name in os.environ}
        self.flags = [self.variables.get(name, "") for name in _FLAG_VARIABLES]
        lists = (self.variables.get(name, "").split(os.pathsep) for name in _PATH_VARIABLES)
        self.include_dirs = [absolute(folder) for each in lists for folder in each if folder]
        self._path = os.environ.get("PATH", os.defpath)

    def around(self, command: list[str]) -> list[str]:
        """Returns a command that runs `command` with these variables.

        PyCUDA starts nvcc through pytools.prefork, which has no parameter for an environment.
        """
        unset = [word for name in _VARIABLES for word in ("-u", name)]
        given = [f"{name}={value}" for name, value in self.variables.items()]
        # Without the shell, env would take a program with "=" in its path for another variable.
        return ["env", *unset, *given, f"PATH={self._path}", "sh", "-c", '"$@"', "sh", *command]


def names_options_file(flags: list[str]) -> bool:
    return _OPTIONS_FILE.search(" ".join(flags)) is not None


def options_files(flags: list[str]) -> list[str]:
    """The files of options that these may name, and those that they name in turn.

    The preprocessor's output lists none of them. One file too many does no harm.
    """
    found: list[str] = []
    waiting = [flags]
    while waiting:
        flags = waiting.pop()
        if not names_options_file(flags):
            continue
        words = [quoted or plain for quoted, plain in _WORD.findall(" ".join(flags))]
        for path in map(absolute, flags + words):
            if os.path.isfile(path) and path not in found:
                found.append(path)
                waiting.append([os.fsdecode(Path(path).read_bytes())])
    return found
