"""Graph and capture(): the lifetime of a captured graph."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import Any

from . import _capture, _native
from ._device import NO_CONTEXT, require_driver
from ._errors import LogicError, UnsupportedError
from ._graph_structure import Edge, Node, Structure, read_structure, to_dot
from ._interop import LEGACY_STREAM
from ._patch import is_installed
from ._pycuda import drv

GRAPH_DRIVER = (11, 4)


def _destroy(destroy: Callable[[int], None], handle: int, context: Any) -> None:
    if _native.is_context_alive(context):
        with suppress(drv.Error):  # A context that a kernel has killed refuses everything.
            destroy(handle)


def _destroy_with(owner: object, destroy: Callable[[int], None], handle: int, context: Any) -> None:
    # Not at exit: a later exit handler may still launch the graph.
    weakref.finalize(owner, _destroy, destroy, handle, context).atexit = False


class _Captured:
    """A CUgraph, and the objects that its launches use."""

    def __init__(self, recording: _capture.Recording, context: Any) -> None:
        _destroy_with(self, _native.destroy_graph, recording.graph, context)
        self.recording = recording
        configs = [launch.config for launch in recording.launches.values()]
        self.has_priorities = any(config.priority is not None for config in configs)
        self.is_device_updatable = any(config.device_updatable_kernel_node for config in configs)

    @cached_property
    def structure(self) -> Structure:
        return read_structure(self.recording)


class _Executable:
    """A CUgraphExec, and the capture that it runs at present."""

    def __init__(self, captured: _Captured, context: Any) -> None:
        self.captured = captured
        self.handle = _native.instantiate_graph(captured.recording.graph, captured.has_priorities)
        _destroy_with(self, _native.destroy_executable, self.handle, context)
        if captured.is_device_updatable:
            _native.upload_graph(self.handle, captured.recording.stream)
            _native.synchronize_stream(captured.recording.stream)

    def update(self, captured: _Captured) -> bool:
        if captured.is_device_updatable or captured.has_priorities != self.captured.has_priorities:
            return False
        if not _native.update_graph(self.handle, captured.recording.graph):
            return False
        self.captured = captured
        return True


class Graph:
    """Launches that were recorded once, to be replayed by one call. Made by `capture`."""

    def __init__(self) -> None:
        self._context: Any = None
        self._stream: Any = None
        self._executable: _Executable | None = None

    def launch(self, stream: Any = None) -> None:
        """Run the graph in `stream`, or in the default stream. It does not wait for the result."""
        executable = self._ready()
        handle = _native.stream_handle(stream) or LEGACY_STREAM
        recording, handle = _capture.destination(handle, "Graph.launch()")
        if recording:
            raise LogicError("Graph.launch() cannot be recorded in another graph")
        try:
            _native.launch_graph(executable.handle, handle)
        except drv.LogicError:
            self._require_own_context("Graph.launch()")
            raise

    @contextmanager
    def update(self) -> Iterator[Graph]:
        """Capture the block again, in the same stream, and replace what the graph runs.

        If only arguments and sizes differ, the driver updates the graph in place; otherwise it is
        built anew. If the block raises, the graph stays as it was.
        """
        if self._ready().captured.is_device_updatable:
            raise UnsupportedError(
                "a graph with a device_updatable_kernel_node cannot be updated from the host: "
                "capture a new one"
            )
        self._require_own_context("Graph.update()")
        with self._record():
            yield self

    @property
    def nodes(self) -> tuple[Node, ...]:
        """The operations, in the order of their capture."""
        return self._ready().captured.structure.nodes

    @property
    def edges(self) -> tuple[Edge, ...]:
        """The dependencies between `nodes`."""
        return self._ready().captured.structure.edges

    def to_dot(self) -> str:
        """Return the graph in Graphviz's language."""
        return to_dot(self._ready().captured.structure)

    @contextmanager
    def _record(self) -> Iterator[None]:
        if not is_installed():
            raise LogicError("PyCUDA's own launches cannot be recorded: call pycuda_coop.install()")
        with _capture.record(_native.stream_handle(self._stream)) as recording:
            yield
        captured = _Captured(recording, self._context)
        if self._executable is None or not self._executable.update(captured):
            self._executable = _Executable(captured, self._context)

    def _ready(self) -> _Executable:
        if self._executable is None:
            raise LogicError(
                "this graph is empty: its capture() block has not ended, or has failed"
            )
        if not _native.is_context_alive(self._context):
            raise LogicError("the context of this graph has been detached")
        return self._executable

    def _require_own_context(self, subject: str) -> None:
        current = _native.current_context()
        if current != self._context.handle:
            problem = "the graph belongs to another context" if current else NO_CONTEXT
            raise LogicError(f"{subject}: {problem}.")


@contextmanager
def capture(stream: Any = None) -> Iterator[Graph]:
    """Record the work that the block puts in `stream`, without running it, and give a `Graph`.

    This thread's launches that name no stream are recorded too. `stream` defaults to a new one.
    """
    graph = Graph()
    graph._context = drv.Context.get_current()
    if graph._context is None:
        raise LogicError(f"capture(): {NO_CONTEXT}.")
    require_driver("capture()", GRAPH_DRIVER)
    # The default stream cannot be captured. Beside a blocking one, any use of it fails aloud.
    graph._stream = stream if _native.stream_handle(stream) > LEGACY_STREAM else drv.Stream()
    with graph._record():
        yield graph
