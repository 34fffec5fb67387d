"""Graph and capture()."""

from __future__ import annotations

import weakref
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import cached_property
from typing import TYPE_CHECKING, Any

from .. import _native
from .._device import NO_CONTEXT, require_driver
from .._errors import LogicError, UnsupportedError, driver_error
from .._native import LEGACY_STREAM
from .._pycuda import drv, is_installed
from .._release import register_release_hooks
from . import control_flow
from .children import record_child
from .libraries import Libraries
from .recording import Recording
from .streams import private_stream
from .structure import Edge, Node, Structure, fixed_parts, read_structure, to_dot

GRAPH_DRIVER = (11, 4)
_SET_ARGUMENT_DRIVER = (12, 4)  # The first to tell where each parameter is.


class _Captured(Recording):
    structure: Structure | None = None
    owner: weakref.ref[Graph]

    def __init__(self, context: Any, given_stream: Any) -> None:
        # The default stream cannot be captured. Beside a blocking one, any use of it is an error.
        is_default = _native.stream_handle(given_stream) <= LEGACY_STREAM
        stream = private_stream("capture", is_blocking=True) if is_default else given_stream
        super().__init__(context, stream)
        self.given_stream = given_stream

    @cached_property
    def fixed_parts(self) -> object:
        return self.has_priorities, self.is_device_updatable, fixed_parts(self)


class Graph:
    """Launches that were recorded once, to be replayed by one call. Made by `capture`."""

    _executable: _native.Executable | None = None
    _recording: _Captured | None = None
    _arguments: tuple[object, ...] = ()
    __del__ = _native.discard_graph

    if TYPE_CHECKING:

        def launch(self, stream: Any = None) -> None: ...

    def update(self) -> _CaptureBlock:
        """Capture the block again, in the same stream, and replace what the graph runs.

        If only arguments and sizes differ, the driver updates the graph in place; otherwise it is
        built anew. If the block raises, the graph stays as it was.
        """
        return _CaptureBlock(self._begin_update)

    def while_(
        self, condition: Any, max_iterations: int
    ) -> AbstractContextManager[control_flow.Loop]:
        """In this graph's capture: repeat the block on the GPU while `condition` is not zero.

        `condition` is a device array of one element, or a function that computes one, which is
        recorded before the loop and at the end of each iteration. The loop also ends, with no
        error, after `max_iterations`. With ``as loop``, ``loop.iterations`` is a 0-d GPUArray with
        the iterations of the loop's last run.
        """
        max_iterations = control_flow.check_iterations(max_iterations)
        return control_flow.loop(self._begin_body("while_()"), condition, max_iterations)

    def if_(self, condition: Any) -> AbstractContextManager[None]:
        """In this graph's capture: run the block if `condition`, as for `while_`, is not zero."""
        return control_flow.branch(self._begin_body("if_()"), condition)

    def else_(self) -> AbstractContextManager[None]:
        """Directly after the block of an `if_`: run this block if that one did not run."""
        return control_flow.other_branch(self._begin_body("else_()"))

    @property
    def nodes(self) -> tuple[Node, ...]:
        """The operations, in the order of their capture."""
        return self._structure().nodes

    @property
    def edges(self) -> tuple[Edge, ...]:
        """The dependencies between `nodes`, and between the nodes of each body."""
        return self._structure().edges

    def to_dot(self) -> str:
        """Return the graph in Graphviz's language."""
        return to_dot(self._structure())

    def __copy__(self) -> Graph:
        return self  # A second owner would destroy the executable under the first.

    def _structure(self) -> Structure:
        _, recording = self._ready()
        if recording.structure is None:
            recording.structure = read_structure(self, recording)
        return recording.structure

    def _begin_body(self, subject: str) -> Recording:
        recording = _native.own_recording()
        if not isinstance(recording, _Captured) or recording.owner() is not self:
            raise LogicError(
                f"{subject} works only inside this graph's capture() or update() block"
            )
        require_driver(subject, control_flow.DRIVER)
        # Counted from the call on, so that the capture also fails if `with` was forgotten.
        recording.unended_bodies += 1
        return recording

    def _record_in(self, parent: Recording, stream_object: Any, stream: int) -> None:
        parent.keep(stream_object)  # So that no other stream gets its handle.
        parent.arguments += self._arguments
        record_child(parent, stream, self._ready()[1])

    def _require_live_memory(self) -> None:
        self._ready()[1].require_live_memory()

    def _make_editor(self, node: Node) -> object:
        (executable, recording), handle = self._ready(), node._handle
        launch = recording.launches.get(handle)
        if launch is None:
            raise LogicError(
                f'set_argument() needs a kernel that was launched through PyCUDA, not "{node.name}"'
            )
        require_driver("set_argument()", _SET_ARGUMENT_DRIVER)
        self._require_own_context("set_argument()")
        if executable.was_updated_in_place:
            _native.replace_recording(self, recording, self._arguments, False)
        kernel = _native.make_kernel_node(handle, launch.function, launch.format)
        for earlier, last in recording.last_of_batch.items():
            if last == handle:
                kernel.add_earlier_node(earlier)
        return _native.make_editor(
            executable, recording, recording.edited.setdefault(handle, kernel)
        )

    def _begin_update(self) -> tuple[Graph, _Captured]:
        _, before = self._ready()
        if before.is_device_updatable:
            raise UnsupportedError(
                "a graph with a device_updatable_kernel_node cannot be updated from the host: "
                "capture a new one"
            )
        self._require_own_context("Graph.update()")
        return self, _Captured(before.context, before.given_stream)

    def _adopt(self, recording: _Captured) -> None:
        in_place = self._recording is not None and (
            self._recording.fixed_parts == recording.fixed_parts
        )
        arguments, recording.arguments = tuple(recording.arguments), []
        try:
            _native.replace_recording(self, recording, arguments, in_place)
        except drv.LogicError as error:
            if not recording.condition_setters:
                raise
            raise UnsupportedError(
                f"{error}. The body of while_() or if_() takes only kernels, memsets, child graphs "
                "and copies of device or page-locked memory. Its kernels may launch none from the "
                "device, and under MPS they cannot be cooperative."
            ) from None
        if recording.is_device_updatable:
            self._ready()[0].upload(recording.stream)
            _native.synchronize_stream(recording.stream)

    def _ready(self) -> tuple[_native.Executable, _Captured]:
        if self._executable is None or self._recording is None:
            raise self._empty_error()
        self._executable.require_usable()
        return self._executable, self._recording

    def _empty_error(self) -> Exception:
        return LogicError("this graph is empty: its capture() block has not ended, or has failed")

    def _require_own_context(self, subject: str) -> None:
        current = _native.current_context()
        if current != self._ready()[1].context.handle:
            problem = "the graph belongs to another context" if current else NO_CONTEXT
            raise LogicError(f"{subject}: {problem}.")


Graph.launch = _native.launch_method(Graph)  # type: ignore[method-assign]


class _CaptureBlock:
    """The extension calls `start` before it begins the capture. Once it has ended the capture, it
    calls `release_libraries`, and then `finish` or `explain`."""

    __enter__ = _native.enter_capture
    __exit__ = _native.exit_capture
    __del__ = _native.abandon_capture

    _libraries: Libraries | None = None

    def __init__(self, begin: Callable[[], tuple[Graph, _Captured]]) -> None:
        self._begin = begin

    def start(self) -> Recording:
        if _native.own_recording():
            raise LogicError("capture() cannot be nested: this thread is already capturing a graph")
        self.graph, self.recording = self._begin()
        self.recording.owner = weakref.ref(self.graph)
        if not is_installed():
            raise LogicError("PyCUDA's own launches cannot be recorded: call pycuda_coop.install()")
        self._libraries = Libraries()
        self._libraries.enter(self.recording)
        return self.recording

    def release_libraries(self) -> None:
        if self._libraries:
            self._libraries.leave()

    def finish(self, result: int) -> None:
        graph, recording, libraries = self.graph, self.recording, self._libraries
        del self.graph, self.recording, self._libraries
        assert libraries is not None
        if not recording.graph:
            error = driver_error("cuStreamEndCapture", result)
            raise type(error)(f"{error}. No graph was made: {recording.cause_of(error)}.")
        if recording.unended_bodies:
            raise LogicError(
                "No graph was made: a body of while_(), if_() or else_(), or a child graph, has "
                "raised an error, or `with` is missing before one."
            )
        libraries.refuse_unrecorded_work()
        libraries.keep_what_is_used(recording)
        graph._adopt(recording)

    def explain(self, error: Exception) -> None:
        """The block has raised `error`, and the driver has invalidated the capture."""
        cause = self.recording.cause_of(error)
        if cause not in str(error):
            error.args = (f"{str(error).rstrip('.')}. No graph was made: {cause}.",)


def capture(stream: Any = None) -> _CaptureBlock:
    """Record the work that the block puts in `stream`, without running it, and give a `Graph`.

    This thread's launches that name no stream are recorded too. `stream` defaults to one of ours.
    """

    def begin() -> tuple[Graph, _Captured]:
        context = drv.Context.get_current()
        if context is None:
            raise LogicError(f"capture(): {NO_CONTEXT}.")
        require_driver("capture()", GRAPH_DRIVER)
        register_release_hooks()
        graph = Graph()
        graph._executable = _native.Executable(context)
        return graph, _Captured(context, stream)

    return _CaptureBlock(begin)
