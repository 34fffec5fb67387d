"""Sees each module, kernel and launch of the program."""

from __future__ import annotations

import weakref
from contextlib import nullcontext
from typing import Any

from ... import _native
from ..._compiler.cache import Entry
from ..._compiler.layouts import Layouts
from ..._compiler.loaded import Loaded
from ..._config import Description
from ..._errors import ArgumentError, BarrierTimeoutError, driver_error
from ..._pycuda import drv
from ..._signatures.ptx import Ptx
from ..._signatures.signatures import Signature
from . import deadline, restrict
from .addresses import AddressChecks
from .arguments import ArgumentChecks
from .copies import LAYOUTS, observe_after, observe_memory
from .deadline import Deadline
from .dependent import DependentLaunches
from .findings import Findings, callers_line
from .instrumented import instrumented
from .kernels import Kernel, Launch, access_of
from .modules import observe_modules
from .watchdog import Watchdog


class Checker:
    """The extension's observer."""

    def __init__(self, findings: Findings, timeout: float, *, waits: bool) -> None:
        self._findings, self._timeout, self._waits = findings, timeout, waits
        self._dependent = DependentLaunches(findings)
        self._kernels: weakref.WeakKeyDictionary[Any, Kernel] = weakref.WeakKeyDictionary()
        self._deadline_of: weakref.WeakKeyDictionary[Loaded, Deadline] = weakref.WeakKeyDictionary()
        self._addresses = AddressChecks(findings)
        self._watchdog = Watchdog(findings, timeout)
        # By stream: its context, and an event behind its last Grid kernel.
        self._grid_launches: dict[int, tuple[Any, Any]] = {}
        self._last_unwaited: Launch | None = None
        self._has_failed = False  # Each later wait in that context fails too.

    def install(self) -> None:
        _native.set_observer(self)
        observe_modules(self)
        observe_memory(self._addresses)
        for owner in (drv.Context, drv.Stream, drv.Event):
            observe_after(owner, "synchronize", lambda *_: self._dependent.forget())

    def finish(self) -> None:
        """Call it again at exit, for the program's threads and exit handlers."""
        self._look_for_late_fault(waits=any(each.unwaited for each in self._watchdog.deadlines))
        for each in self._watchdog.deadlines:
            each.take()

    # Loaded and modules.py call these.

    def instrument(self, entry: Entry, ptx: Ptx, layouts: Layouts) -> Entry:
        return instrumented(entry, ptx, layouts, self._findings)

    def add_module(self, module: Any, loaded: Loaded) -> None:
        setattr(module, LAYOUTS, [loaded.layouts])
        if deadline.VARIABLE in loaded.ptx.variables:
            self._deadline_of[loaded] = Deadline(module, self._timeout, self._findings)
            self._watchdog.deadlines.append(self._deadline_of[loaded])

    def add_function(self, function: Any, loaded: Loaded, symbol: str, known: Signature) -> None:
        has_deadline = deadline.VARIABLE in loaded.ptx.code_of(symbol)
        kernel = self._kernels[function] = Kernel(
            known,
            access_of(loaded.ptx, symbol, known),
            self._deadline_of.get(loaded) if has_deadline else None,
        )
        if loaded.layouts.has_unsafe_restrict and loaded.ptx.syncs_grid(symbol):
            kernel.lost_loads = restrict.lost_loads(loaded.layouts, symbol)

    def add_untyped_function(self, function: Any, typed: Any) -> None:
        """`typed` is a second Function of the same kernel, which knows its signature."""
        kernel = self._kernels[function] = self._kernels.pop(typed)
        kernel.arguments = ArgumentChecks(typed, kernel.signature, self._findings)
        function.requires_cooperative_launch = typed.requires_cooperative_launch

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
        shared, attributes = description[2:4]
        launch = Launch(
            name, kernel, line, attributes, shared, stream, arguments, values, is_captured, waits
        )
        self._watchdog.start()
        if kernel and kernel.arguments:
            kernel.arguments.check(function, format, arguments, values)
        self._addresses.check_launch(launch, checks_arrays=function.check_arrays)
        self._dependent.check(launch)
        restrict.check_restricted_pointers(launch, self._findings)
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
            return
        self._last_unwaited = launch._replace(arguments=())
        if self._waits and kernel and kernel.signature.has_grid and not launch.is_captured:
            self._note_grid_launch(launch.stream)

    def refuse(self, function: Any, error: BaseException) -> None:
        if (last := self._last_unwaited) and not last.is_captured:
            self._look_for_late_fault(waits=False)
        # A fault or a timeout has its own finding.
        if self._has_failed or isinstance(error, BarrierTimeoutError | KeyboardInterrupt):
            return
        # The error of a typed kernel already has the remedy.
        if isinstance(error, ArgumentError) and not _native.signature_of(function):
            self.find_wrong_arguments(function, str(error))
        else:
            kind = _native.kernel_name(function), type(error).__name__
            self._findings.add(str(error), kind=kind)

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
            if has_run:
                self._watchdog.begin_wait(launch)
            result = _native.wait_for_stream(launch.stream)
            self._watchdog.end_wait()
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
            self._findings.add(f'"{launch.name}" has failed on the GPU: {fault}. {_advice(launch)}')
        else:
            self._findings.add(
                f'work before this launch of "{launch.name}" has failed on the GPU: {fault}. Look '
                "at the copies, graphs, Grid kernels and other libraries' kernels since the last "
                "launch."
            )

    def _look_for_late_fault(self, *, waits: bool) -> None:
        # Before any launch, the driver may not even be initialized.
        if not self._last_unwaited or not _native.current_context() or _native.all_recordings():
            return
        try:
            if waits:
                drv.Context.synchronize()
            drv.Stream(1).is_done()  # After a fault, every call fails.
        except drv.Error as error:
            self._find_late_fault(error)

    def _find_late_fault(self, error: Exception) -> None:
        if not self._has_failed and (launch := self._last_unwaited):
            self._has_failed = True
            self._findings.add(
                f'"{launch.name}", or other work that was not waited for, has failed on the GPU: '
                f"{str(error).partition(': ')[2]}. {_advice(launch)}",
                line=launch.line,
            )


def _advice(launch: Launch) -> str:
    if launch.kernel and launch.kernel.access.has_dynamic_shared_memory and not launch.shared:
        return (
            "It declares an extern __shared__ array, and the launch gives that no memory. Pass its "
            "bytes as shared=, or as shared_size= in a prepared call."
        )
    return "Compare its indices with the sizes of its arrays. compute-sanitizer names the access."
