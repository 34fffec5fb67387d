"""Sees each module, kernel and launch of the program."""

from __future__ import annotations

import threading
import time
import weakref
from contextlib import nullcontext, suppress
from typing import Any

from ... import _native
from ..._compiler.cache import Entry
from ..._compiler.layouts import Layouts
from ..._compiler.loaded import Loaded
from ..._config import Description
from ..._errors import (
    ArgumentError,
    CooperativeLaunchRequiredError,
    GridTooLargeError,
    driver_error,
)
from ..._pycuda import drv
from ..._signatures.ptx import Ptx
from ..._signatures.signatures import Signature
from . import deadline
from .arguments import ArgumentChecks
from .deadline import Deadline
from .dependent import DependentLaunches
from .findings import Findings, callers_line
from .kernels import Kernel, Launch, overlap_of
from .modules import patch_source_module

_POLL_SECONDS = 0.2


class Checker:
    def __init__(self, findings: Findings, timeout: float, *, waits: bool) -> None:
        self._findings, self._timeout, self._waits = findings, timeout, waits
        self._dependent = DependentLaunches(findings)
        self._kernels: weakref.WeakKeyDictionary[Any, Kernel] = weakref.WeakKeyDictionary()
        self._deadline_of: weakref.WeakKeyDictionary[Loaded, Deadline] = weakref.WeakKeyDictionary()
        self._deadlines: list[Deadline] = []  # A kernel may outlive its module's Python object.
        # By stream: its context, and an event behind its last Grid kernel.
        self._grid_launches: dict[int, tuple[Any, Any]] = {}
        self._has_failed = False  # Each later wait in that context fails too.

    def install(self) -> None:
        Loaded.observer = self
        _native.set_observer(self)
        patch_source_module(self._add_untyped_function)
        for owner in (drv.Context, drv.Stream, drv.Event):
            self._forget_overlaps_after(owner)

    def _forget_overlaps_after(self, owner: Any) -> None:
        own = owner.synchronize

        def synchronize(*arguments: Any) -> Any:
            result = own(*arguments)
            self._dependent.forget()
            return result

        owner.synchronize = staticmethod(synchronize) if owner is drv.Context else synchronize

    def finish(self) -> None:
        """Call it again at exit, for the program's threads and exit handlers."""
        if any(each.unwaited for each in self._deadlines) and not _native.all_recordings():
            with suppress(drv.Error):  # There may be no context.
                drv.Context.synchronize()
        for each in self._deadlines:
            each.take()

    # Loaded calls these.

    def instrument(self, entry: Entry, ptx: Ptx, layouts: Layouts) -> Entry:
        return deadline.with_deadline(entry, ptx, layouts, self._findings)

    def add_module(self, module: Any, loaded: Loaded) -> None:
        if deadline.VARIABLE not in loaded.ptx.variables:
            return
        self._deadline_of[loaded] = Deadline(module, self._timeout, self._findings)
        self._deadlines.append(self._deadline_of[loaded])
        if len(self._deadlines) == 1:
            threading.Thread(target=self._poll_deadlines, daemon=True).start()

    def add_function(self, function: Any, loaded: Loaded, symbol: str, known: Signature) -> None:
        has_deadline = deadline.VARIABLE in loaded.ptx.code_of(symbol)
        self._kernels[function] = Kernel(
            known,
            overlap_of(loaded.ptx, symbol, known),
            self._deadline_of.get(loaded) if has_deadline else None,
        )

    def _add_untyped_function(self, function: Any, typed: Any) -> None:
        kernel = self._kernels[function] = self._kernels.pop(typed)
        kernel.arguments = ArgumentChecks(typed, kernel.signature, self._findings)
        function.requires_cooperative_launch = typed.requires_cooperative_launch

    def _poll_deadlines(self) -> None:
        while True:
            time.sleep(_POLL_SECONDS)
            for each in self._deadlines:
                each.poll()

    # The extension calls these.

    def start(
        self,
        function: Any,
        description: Description,
        stream: int,
        format: Any,
        arguments: tuple[Any, ...],
        values: list[bytes],
    ) -> Launch | None:
        if not _native.current_context():
            return None  # The launch will fail, or be made again in its kernel's context.
        kernel, is_captured = self._kernels.get(function), _native.capture_state(stream)[0] != 0
        has_grid = kernel is not None and kernel.signature.has_grid
        waits = self._waits and not (is_captured or has_grid or self._is_grid_kernel_running())
        name, line = _native.kernel_name(function), callers_line()
        launch = Launch(
            name, kernel, line, description[3], stream, arguments, values, is_captured, waits
        )
        if kernel and kernel.arguments:
            kernel.arguments.check(function, format, arguments, values)
        self._dependent.check(launch)
        if waits:
            self._wait(launch, has_run=False)
        elif kernel and kernel.deadline:
            kernel.deadline.expect(name, line)
        return launch

    def end(self, launch: Launch | None) -> None:
        if launch is None:
            return
        kernel = launch.kernel
        self._findings.count_launch(launch.name, is_checked=kernel is not None)
        if launch.waits:
            self._wait(launch, has_run=True)
        elif self._waits and kernel and kernel.signature.has_grid and not launch.is_captured:
            self._note_grid_launch(launch.stream)

    def refuse(self, function: Any, error: BaseException) -> None:
        if isinstance(error, CooperativeLaunchRequiredError | GridTooLargeError):
            self._findings.add(
                str(error), kind=(_native.kernel_name(function), type(error).__name__)
            )
        elif isinstance(error, ArgumentError) and _native.signature_of(function):
            # The error of a typed kernel already has the remedy.
            self._findings.add(str(error), kind=_native.kernel_name(function))
        elif isinstance(error, ArgumentError):
            self.find_wrong_arguments(function, str(error))

    def find_wrong_arguments(self, function: Any, problem: str) -> None:
        message = f"{problem.rstrip('.')}."
        if kernel := self._kernels.get(function):
            message += f" Pass one value of each parameter's type: {kernel.signature}."
        self._findings.add(message, kind=_native.kernel_name(function))

    def _note_grid_launch(self, stream: int) -> None:
        if context := drv.Context.get_current():
            event = drv.Event(drv.event_flags.DISABLE_TIMING)
            _native.record_event(event, stream)
            self._grid_launches[stream] = context, event

    def _is_grid_kernel_running(self) -> bool:
        """Only the program's wait() may wait for one: it shows progress and stops the kernel."""
        for stream, (context, event) in list(self._grid_launches.items()):
            if _native.is_event_pending(context, event):
                return True
            self._grid_launches.pop(stream, None)
        return False

    def _wait(self, launch: Launch, *, has_run: bool) -> None:
        report = launch.kernel.deadline if launch.kernel else None
        with report.waited_for() if report else nullcontext():
            result = _native.wait_for_stream(launch.stream)
            error = report and report.take({launch.name: launch.line} if has_run else None)
        if result and not self._has_failed:
            self._find_fault(launch, _native.error_text(result), has_run=has_run)
        self._has_failed = result != 0
        if result:
            raise driver_error("cuStreamSynchronize", result)
        if error and has_run:
            raise error

    def _find_fault(self, launch: Launch, fault: str, *, has_run: bool) -> None:
        if has_run:
            self._findings.add(
                f'"{launch.name}" has failed on the GPU: {fault}. Compare its indices with the '
                "sizes of its arrays. compute-sanitizer names the access."
            )
        else:
            self._findings.add(
                f'work before this launch of "{launch.name}" has failed on the GPU: {fault}. Look '
                "at the copies, graphs, Grid kernels and other libraries' kernels since the last "
                "launch."
            )
