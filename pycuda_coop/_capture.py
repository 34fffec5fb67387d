"""The stream captures that are under way, and what they have seen."""

from __future__ import annotations

import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import NamedTuple

from . import _native
from ._config import LaunchConfig
from ._errors import LogicError
from ._interop import LEGACY_STREAM
from ._pycuda import drv


class CapturedLaunch(NamedTuple):
    name: str
    config: LaunchConfig
    device_handle: int | None


@dataclass
class Recording:
    stream: int
    id: int | None = None
    graph: int = 0  # Set once the capture has ended well.
    launches: dict[int, CapturedLaunch] = field(default_factory=dict)  # By node.
    kept_alive: list[object] = field(default_factory=list)

    def includes(self, stream: int) -> bool:
        """Whether `stream` is the captured one, or has been forked from it."""
        if stream in (self.stream, LEGACY_STREAM):
            return stream == self.stream
        return _native.capture_state(stream)[0] == self.id

    def add(self, stream: int, launch: CapturedLaunch, used: object) -> None:
        self.kept_alive.append(used)
        self.launches[_native.capture_state(stream)[1]] = launch


_open: dict[int, Recording] = {}  # By thread.
_changing = threading.RLock()


def destination(stream: int, what: str) -> tuple[Recording | None, int]:
    """The capture that takes work meant for `stream`, if any, and the stream to put it in."""
    own = _open.get(threading.get_ident())
    if stream == LEGACY_STREAM:
        return own, own.stream if own else 0
    for recording in list(_open.values()):
        if recording.includes(stream):
            return recording, stream
    if own:
        warnings.warn(
            f'"{what}" runs now and is not recorded: its stream is not part of the capture. To '
            "fork, make that stream wait for an event of the captured one.",
            stacklevel=3,
        )
    return None, stream


@contextmanager
def record(stream: int) -> Iterator[Recording]:
    thread = threading.get_ident()
    if thread in _open:
        raise LogicError("capture() cannot be nested: this thread is already capturing a graph")
    recording = Recording(stream)
    _native.begin_capture(stream)
    try:
        recording.id = _native.capture_state(stream)[0]
        with _registered(thread, recording):
            yield recording
    except BaseException:
        # The stream must leave capture mode, and the first error is the one to report.
        with suppress(drv.Error):
            _native.destroy_graph(_native.end_capture(stream))
        raise
    try:
        recording.graph = _native.end_capture(stream)
    except drv.Error as error:
        raise type(error)(
            f"{error}. No graph was made: a call in the block could not be recorded, or a forked "
            "stream was not joined."
        ) from None


@contextmanager
def _registered(thread: int, recording: Recording) -> Iterator[None]:
    with _changing:
        _open[thread] = recording
        _native.set_capturing(True)
    try:
        yield
    finally:
        with _changing:
            del _open[thread]
            _native.set_capturing(bool(_open))
