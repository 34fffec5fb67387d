"""What a stream capture has seen. The base class, in src/cpp/graphs/recording.hpp, owns memory."""

from __future__ import annotations

import itertools
from typing import Any, NamedTuple

import numpy as np

from .. import _native
from .._config import Description, LaunchConfig, described
from .._cuda import Result
from .._errors import LogicError
from .owners import is_freed, memory_owners, watch_for_free


class CapturedLaunch(NamedTuple):
    function: Any
    config: LaunchConfig
    format: object  # None for a direct call.
    owners: list[list[object]]  # Of each argument's memory.


class Body(NamedTuple):
    name: str
    graph: int


class Branch(NamedTuple):
    """An if_ that has just ended."""

    node: int
    value: Any  # Device memory with the value that it read.


class Recording(_native.Recording):
    def __init__(self, context: Any, stream_object: Any) -> None:
        super().__init__(context, _native.stream_handle(stream_object))
        self.stream_object = stream_object
        if _native.capture_state(self.stream)[0]:
            raise LogicError("capture(): this stream is already being captured")
        self.is_blocking = _native.is_blocking(self.stream)  # In a capture, asking would end it.

        # By node, also of those in bodies.
        self.bodies: dict[int, Body] = {}
        self.edited: dict[int, _native.KernelNode] = {}
        # Our kernels that set a condition, and the conditional node that follows each, if any.
        self.condition_setters: dict[int, int | None] = {}

        # The Graph takes these over. There the collector sees them, so a GPUArray may refer to its
        # own graph.
        self.arguments: list[object] = []
        # By id: the owners of memory that set_argument() cannot replace.
        self.fixed_owners: dict[int, object] = {}
        self._uploads: list[tuple[np.ndarray[Any, Any], int]] = []  # With a hash of the contents.

        self.unended_bodies = 0
        self.last_branch: Branch | None = None
        self.failure: str | None = None  # Why the driver has invalidated the capture, if we saw it.

    def hold(self, *arguments: object) -> None:
        self.fixed_owners.update((id(owner), owner) for owner in self.keep_owners_of(*arguments))

    def keep_owners_of(self, *arguments: object) -> list[object]:
        owners = list(memory_owners(*arguments))
        for owner in owners:
            self.keep(owner)
            watch_for_free(owner)
        return owners

    def owners_in_use(self) -> list[object]:
        owners = list(self.fixed_owners.values())
        for node, launch in self.launches.items():
            edited = self.edited.get(self.last_of_batch.get(node, node))
            replaced = edited.held_arguments() if edited else {}
            current = dict(enumerate(launch.owners)) | {
                i: pin.object for i, pin in replaced.items()
            }
            owners += itertools.chain(*current.values())
        return owners

    def require_live_memory(self) -> None:
        if any(map(is_freed, self.owners_in_use())):
            raise LogicError(
                "Graph.launch(): this graph uses memory on which free() has been called. Give its "
                "kernels other memory with set_argument(), or capture it again."
            )

    def note_upload(self, source: Any) -> None:
        """A recorded upload reads its host memory when the graph runs, not now."""
        array = source if isinstance(source, np.ndarray) else np.asarray(memoryview(source))
        for earlier, contents in self._uploads:
            if np.may_share_memory(earlier, array) and hash(earlier.tobytes()) != contents:
                raise LogicError(
                    "this host array was refilled after an earlier upload of it was recorded, so "
                    "both uploads would send its last contents. Use one host array for each."
                )
        self._uploads.append((array, hash(array.tobytes())))

    def cause_of(self, error: Exception) -> str:
        """Why the driver has failed the capture."""
        if self.failure:
            return self.failure
        if _native.error_text(Result.STREAM_CAPTURE_UNJOINED) in str(error):
            return "a forked stream was not joined before the end of its block, or before a body"
        causes = "a call in the block could not be recorded, "
        if self.bodies:
            causes += "an event or a fork was used across the start or end of a body, "
        return causes + "or another thread used the default stream"


def _read_gpudata(array: Any) -> object:
    if "gpudata" not in vars(array):
        raise AttributeError("gpudata")
    if recording := _native.own_recording():
        recording.hold(array)
    return vars(array)["gpudata"]


#: The extension puts it on GPUArray while any capture is open.
recorded_gpudata = property(
    _read_gpudata,
    lambda array, memory: vars(array).update(gpudata=memory),
    lambda array: vars(array).pop("gpudata"),
)


def expect_launch(
    recording: Recording,
    function: Any,
    launch: Description,
    format: object,
    arguments: tuple[Any, ...],
    others: list[Any],
) -> CapturedLaunch:
    """`others` has the arrays inside dicts and tuples, and what their libraries have exported."""
    config = described(launch)
    recording.hold(*others)
    recording.arguments.append((config, arguments))
    recording.has_priorities |= config.priority is not None
    recording.is_device_updatable |= bool(config.device_updatable_kernel_node)
    return CapturedLaunch(function, config, format, list(map(recording.keep_owners_of, arguments)))
