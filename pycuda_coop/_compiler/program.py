"""A source with its options. It is compiled once for its module, and again for some questions."""

from __future__ import annotations

import re
import threading
import time
from collections.abc import Callable, Sequence
from typing import Any

from pytools import prefork

from .._errors import LogicError
from .._signatures import fatbin
from .._signatures.declarations import read_declarations
from . import restrict
from .cache import Cache, Entry, digest
from .dependencies import first_change, is_complete, note_dependencies
from .nvcc import Compiler, Output
from .settings import options_files

_VIEW = re.compile(r"4cuda3std\w*?(?:4span|6mdspan)I")  # In a mangled name.


class SourceChangedError(LogicError):
    pass


def read_module(output: Output) -> Entry:
    stubs, device_code = (
        b"".join(output.files(ending)).decode("latin-1") for ending in (".stub.c", ".gpu")
    )
    declarations = read_declarations(stubs, device_code, b"".join(output.files(".ii")))
    entry = Entry({"declarations": declarations}, output.fatbin())
    entry.facts["has_views"] = _VIEW.search(device_code) is not None
    # The types are read from the PTX, which some options leave out of the fatbin.
    kept = [text.decode("latin-1") for text in output.files(".ptx")]
    if len(kept) > len(list(fatbin.ptx_texts(entry.image))):
        entry.facts["ptx"] = kept
    return entry


class Program:
    def __init__(
        self,
        source: str,
        addition: str,
        title: str,
        compiler: Compiler,
        cache: Cache,
        *,
        keeps_restrict: bool = False,
        needs_debug_build: bool = False,
        is_quiet: bool = False,
    ) -> None:
        """`addition` follows the source in the module itself. `title` names it in errors.

        With `needs_debug_build`, a -G compile runs beside the module's own.
        """
        if source.startswith("\ufeff"):  # Only a file may start with this mark.
            source = source[1:]
        cache = Cache(False) if compiler.reads_unlisted_files else cache
        self.source, self.addition = source, addition
        self._title, self._compiler, self._cache = title, compiler, cache
        self._keeps_restrict = keeps_restrict
        self._answers: dict[str, Entry] = {}
        self._started: dict[object, Callable[[], Output | None]] = {}
        self._lock = threading.RLock()

        key = digest([source, addition, compiler.identity()])
        entry = cache.load(key)
        if entry is None or first_change(entry.facts["dependencies"]):
            start = time.time_ns()
            if needs_debug_build:
                self._start_debug_build(source + addition)
            entry, included = self._build_module(source + addition, quiet=is_quiet)
            entry.facts["dependencies"] = note_dependencies(
                source,
                compiler.flags,
                included + options_files(compiler.flags),
                compiler.include_dirs,
                start,
            )
            if is_complete(entry.facts["dependencies"]):
                cache.store(key, entry)
        self.module = entry
        self.dependencies = entry.facts["dependencies"]
        self._key = key

    def compile_instance(self, addition: str) -> Entry:
        """Another module, with `addition` in place of this one's."""
        source = self.source + addition
        return self._answer([source], lambda: self._build_module(source, quiet=True)[0])

    def compile_other(self, source: str) -> Entry:
        """An unrelated source, with the module's options."""
        return Program(source, "", self._title, self._compiler, self._cache, is_quiet=True).module

    def compile_again(self, source: str, read: Callable[[Output], Entry], *options: str) -> Entry:
        """With the module's options and these."""

        def build() -> Entry:
            finish = self._started.pop((source, options), None)
            if finish and (early := finish()):
                return read(early)
            with self._compiler.run(source, self._title, quiet=True, options=options) as output:
                return read(output)

        return self._answer([source, read.__name__, options], build)

    def _start_debug_build(self, source: str) -> None:
        # After enable_prefork(), this process must start no other itself.
        if isinstance(prefork.forker, prefork.DirectForker):
            added = restrict.IGNORING_OPTIONS if self._likely_ignores_restrict(source) else ()
            self._started[source, (*added, "-G")] = self._compiler.start(source, (*added, "-G"))

    def _likely_ignores_restrict(self, source: str) -> bool:
        return not self._keeps_restrict and restrict.is_likely_ignored(source)

    def _build_module(self, source: str, *, quiet: bool) -> tuple[Entry, list[str]]:
        """Also returns the included files. The entry has the options that were added."""

        def build(ignores_restrict: bool) -> tuple[Entry, list[str], bool]:
            options = restrict.IGNORING_OPTIONS if ignores_restrict else ()
            with self._compiler.run(source, self._title, quiet=quiet, options=options) as output:
                entry = read_module(output)
                entry.facts["options"] = options
                is_unsafe = restrict.must_be_ignored(output, was_ignored=ignores_restrict)
                entry.facts["has_unsafe_restrict"] = is_unsafe and self._keeps_restrict
                return entry, output.included_files(), is_unsafe and not self._keeps_restrict

        guess = self._likely_ignores_restrict(source)
        entry, included, must_ignore = build(guess)
        if must_ignore != guess:
            entry, included, _ = build(must_ignore)
        return entry, included

    def _answer(self, question: Sequence[object], build: Callable[[], Entry]) -> Entry:
        """With the module's headers, which must not have changed."""
        key = digest([self._key, self.dependencies, *question])
        with self._lock:
            entry = self._answers.get(key) or self._cache.load(key)
            if entry is None:
                self._require_same_headers()
                entry = build()
                self._require_same_headers()
                self._cache.store(key, entry)
            self._answers[key] = entry
        return entry

    def _require_same_headers(self) -> None:
        if changed := first_change(self.dependencies):
            raise SourceChangedError(
                f"{changed} has changed since this module was compiled: make the module again"
            )


def compiler_errors(error: Any) -> str:
    """What nvcc said, without its warnings."""
    lines = f"{error.stdout}{error.stderr}".splitlines()
    errors = [line for line in lines if re.search("error|fatal", line) and "detected" not in line]
    return "\n".join(errors[:5])
