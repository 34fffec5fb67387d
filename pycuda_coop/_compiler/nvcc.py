"""Runs nvcc, with the flags and conventions of PyCUDA's compiler."""

from __future__ import annotations

import codecs
import os
import re
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pycuda
from pycuda import compiler

from .._errors import warn_at_caller
from .._pycuda import drv
from .background import BackgroundBuild
from .paths import Links, absolute, folders_in, new_build_folder
from .settings import Environment, names_options_file

_STEM = "kernel"
_ENTERED_FILE = re.compile(rb'\n# 1 "((?:[^"\\\n]|\\.)*)" 1')
_AGAINST_DEBUG_INFO = (
    "-dopt=on", "--dopt=on", "-lineinfo", "--generate-line-info", "-cubin", "--cubin",
)  # fmt: skip
_DEBUG_FLAG = re.compile(r"(?<!\S)(?:-G|--device-debug)(?!\S)")
_HOST_COMPILER = re.compile(r"(?:-ccbin|--compiler-bindir)[\s=]+(\S+)")


def _fit_for_debug_info(options: Sequence[str]) -> Iterator[str]:
    """Leaves out those that, with -G, give warnings or lose the debug information."""
    remaining = iter(options)
    for option in remaining:
        if option in ("-dopt", "--dopt"):
            next(remaining, None)  # Its only value is "on".
        elif option not in _AGAINST_DEBUG_INFO:
            yield option


def get_include() -> str:
    """Return the folder of ``pycuda_coop.cuh``, for ``include_dirs`` or nvcc's ``-I``."""
    return str(Path(__file__).parents[1] / "include")


def pycuda_include() -> str:
    return os.path.join(os.path.dirname(pycuda.__file__), "cuda")


def _as_list(name: str, values: Any) -> list[str]:
    if isinstance(values, str | os.PathLike):
        raise TypeError(f"{name} must be a list of strings, as in [{os.fspath(values)!r}]")
    try:
        return [os.fspath(value) for value in values]
    except TypeError:
        raise TypeError(f"{name} must be a list of strings, not {values!r}") from None


def _target_options(arch: str, code: str | None) -> list[str]:
    """Machine code, and the PTX that it was made from."""
    if code is None and arch.startswith("sm_") and arch[-1].isalpha():
        # Given sm_90a alone, nvcc also assembles for plain sm_90, which lacks some instructions.
        arch, code = arch.replace("sm_", "compute_"), arch
    if code is None:
        return ["-arch", arch]
    return ["-arch", arch, "-code", code if "compute_" in code else f"{code},{arch}"]


class Compiler:
    """An nvcc, and the options of one module."""

    def __init__(
        self,
        nvcc: str,
        options: Sequence[str] | None,
        arch: str,
        code: str | None,
        include_dirs: Sequence[Any] | None,
        keep: bool,
        *,
        supplies_grid: bool = True,
    ) -> None:
        self._nvcc = absolute(nvcc) if os.sep in os.fspath(nvcc) else os.fspath(nvcc)
        self._keep = keep or drv.CUDA_DEBUGGING
        self._users_options = _as_list(
            "options", compiler.DEFAULT_NVCC_FLAGS if options is None else options
        )
        own_folders = [*_as_list("include_dirs", include_dirs or ()), get_include()]
        self._folders = [*map(absolute, own_folders), pycuda_include()]
        self._options = [
            *(["-g", "-G"] if drv.CUDA_DEBUGGING else []),
            *("-Xfatbin", "-compress=false"),
            *["-DPYCUDA_COOP_SUPPLIES_GRID"] * supplies_grid,
        ]
        self._target = _target_options(arch, code)
        # Only machine code has debug information.
        self._debug_target = _target_options(arch.replace("compute_", "sm_"), None)
        self._environment = Environment()
        self.flags = self._users_options + self._environment.flags
        # Any option may hold a relative path. With none, one build serves every folder.
        has_options = self._users_options or self._environment.variables
        self._working_folder = Path.cwd() if has_options else None

        self.include_dirs = folders_in(self.flags) + self._folders + self._environment.include_dirs
        self.reads_unlisted_files = names_options_file(self.flags)

    def identity(self) -> list[object]:
        """All that decides the result, but for the source and its headers."""
        if not shutil.which(self._nvcc):
            raise OSError(
                f'cannot find "{self._nvcc}". Install the CUDA Toolkit and put its bin folder on '
                "the PATH, or give the compiler's path as nvcc="
            )
        variables = self._environment.variables
        named = [*_HOST_COMPILER.findall(" ".join(self.flags)), variables.get("NVCC_CCBIN")]
        programs: list[object] = []
        for name in (self._nvcc, "gcc", *filter(None, named)):
            if path := shutil.which(name) or shutil.which("gcc", path=name):
                status = os.stat(path)
                programs.append([path, status.st_size, status.st_mtime_ns])
        options = [self._users_options, self._folders, self._options, self._target]
        return [
            compiler.get_nvcc_version(self._nvcc),
            programs,
            variables,
            options,
            str(self._working_folder),
        ]

    @contextmanager
    def run(
        self, source: str, title: str, *, quiet: bool, options: Sequence[str] = ()
    ) -> Iterator[Output]:
        folder = new_build_folder()
        keep = self._keep and not quiet
        if keep:
            print(f"*** compiler output in {folder}")
        try:
            command, working_folder, links = self._set_up(folder, source, options)
            status, *printed = compiler.call_capture_output(
                self._environment.around(command), cwd=str(working_folder), error_on_nonzero=False
            )
            stdout, stderr = (
                links.with_own_names(text.decode("utf-8", "replace")).replace(f"{folder}/", "")
                for text in printed
            )
            if status != 0 or not (folder / f"{_STEM}.fatbin").exists():
                problem = f"nvcc compilation of {title} failed"
                if "null character" in stderr:
                    problem += ". A file seems to be saved as UTF-16: save it as UTF-8"
                command = [links.with_own_names(word) for word in command]
                raise drv.CompileError(problem, command, stdout=stdout, stderr=stderr)
            if (stdout or stderr) and not quiet:
                said = f"The CUDA compiler succeeded, but said the following:\n{stdout}{stderr}"
                warn_at_caller(said, UserWarning)
            yield Output(folder, working_folder, links)
        finally:
            if not keep:
                shutil.rmtree(folder, ignore_errors=True)

    def start(self, source: str, options: Sequence[str]) -> Callable[[], Output | None]:
        """The function waits, and gives None after any failure. The files last as long as it."""
        folder = new_build_folder()
        command, working_folder, links = self._set_up(folder, source, options)
        build = BackgroundBuild(self._environment.around(command), working_folder, folder)

        def finish() -> Output | None:
            is_built = build.succeeds() and (folder / f"{_STEM}.fatbin").exists()
            return Output(folder, working_folder, links) if is_built else None

        return finish

    def _set_up(
        self, folder: Path, source: str, options: Sequence[str]
    ) -> tuple[list[str], Path, Links]:
        (folder / f"{_STEM}.cu").write_text(source, "utf-8", "surrogateescape")
        working_folder = self._working_folder or folder
        links = Links(folder, working_folder)
        return self._command(folder, links, options), working_folder, links

    def _command(self, folder: Path, links: Links, added: Sequence[str]) -> list[str]:
        given = [*links.in_options(self._users_options), *self._options]
        if "-G" in added:
            given = [*_fit_for_debug_info(given), *self._debug_target]
            if not _DEBUG_FLAG.search(" ".join(self.flags + self._options)):
                given.append("-U__CUDACC_DEBUG__")  # The types must be those of the module.
        else:
            given += self._target
        given += [f"-I{links.safe_name(each)}" for each in self._folders]
        given += links.in_options(flag for flag in ("--keep", *added) if flag not in given)
        files = [str(folder), "-o", str(folder / f"{_STEM}.fatbin"), str(folder / f"{_STEM}.cu")]
        return [self._nvcc, "--fatbin", *given, "--keep-dir", *files]


class Output:
    """The files that nvcc has left."""

    def __init__(self, folder: Path, working_folder: Path, links: Links) -> None:
        self._folder, self._working_folder, self._links = folder, working_folder, links

    def own_path(self, path: str) -> str:
        """The user's name for a file that nvcc has read."""
        return str(self._working_folder / self._links.with_own_names(path))

    def fatbin(self) -> bytes:
        return (self._folder / f"{_STEM}.fatbin").read_bytes()

    def files(self, ending: str) -> list[bytes]:
        """There is one for each architecture."""
        return [path.read_bytes() for path in sorted(self._folder.glob(f"{_STEM}*{ending}"))]

    def included_files(self) -> list[str]:
        """From the preprocessor's line markers. Asking nvcc for them would run it again."""
        names = {name for text in self.files(".ii") for name in _ENTERED_FILE.findall(text)}
        # clang writes each byte that is not ASCII in octal.
        unescaped = (codecs.decode(name, "unicode_escape").encode("latin-1") for name in names)
        paths = (path for path in map(os.fsdecode, unescaped) if not path.startswith("<"))
        return sorted(set(map(self.own_path, paths)))
