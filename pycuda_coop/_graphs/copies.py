"""PyCUDA's copies and memsets in a capture, and its calls that cannot be recorded."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from .. import _native
from .._errors import LogicError
from .._pycuda import MEMSETS, drv
from .recording import Recording

Function = Callable[..., Any]

_UPLOAD = "Upload before the capture, or use set_async() or memcpy_htod_async()"
_DOWNLOAD = (
    "Read the result after graph.launch(), or use get_async(). To test it, give graph.if_() the "
    "device array, with no `and`, `or` or `not`"
)
_HOST_COPIES = {"memcpy_htod": _UPLOAD, "memcpy_dtoh": _DOWNLOAD}
_OTHER_COPIES = (
    "memcpy_peer", "memcpy_peer_async", "memcpy_dtoa", "memcpy_atod", "memcpy_atoa",
    "py_memcpy_htoa", "py_memcpy_atoh",
)  # fmt: skip
_MOVE_OUT = "Call it before or after the capture"
_OPERANDS = "_pycuda_coop_operands"


def interceptions() -> Iterator[tuple[Any, str, Any]]:
    """Each owner, name and new value. Outside a capture, the new values only pass a call on."""
    for owner, name, in_capture in _replacements():
        is_static = isinstance(vars(owner)[name], staticmethod)
        is_method = owner is not drv and not is_static
        intercepted = _native.intercept(getattr(owner, name), in_capture, is_method)
        yield owner, name, staticmethod(intercepted) if is_static else intercepted


def _replacements() -> Iterator[tuple[Any, str, Function]]:
    for name in ("memcpy_dtod", *MEMSETS, *_HOST_COPIES):
        count = 2 if name in _HOST_COPIES else 5 if "d2d" in name else 3
        asynchronous = _recorded(f"{name}_async", getattr(drv, f"{name}_async"), count)
        yield drv, f"{name}_async", asynchronous
        if name in _HOST_COPIES:
            yield drv, name, _not_recorded(name, getattr(drv, name), _HOST_COPIES[name])
        else:
            yield drv, name, _in_own_capture(asynchronous, getattr(drv, name))
    for name in _OTHER_COPIES:
        if hasattr(drv, name):
            yield drv, name, _not_recorded(name, getattr(drv, name), _MOVE_OUT)
    if peer := getattr(drv, "Memcpy3DPeer", None):
        yield peer, "__call__", _not_recorded("Memcpy3DPeer()", peer.__call__, _MOVE_OUT)

    for copy_class in (drv.Memcpy2D, drv.Memcpy3D):
        yield copy_class, "__call__", _recorded_pitched_copy(copy_class)
        for name in filter(lambda name: name.startswith("set_"), vars(copy_class)):
            yield copy_class, name, _remembering(getattr(copy_class, name), name.split("_")[1])

    for owner, name, remedy in (
        (drv.Context, "synchronize", "Synchronize after graph.launch()"),
        (drv.Stream, "synchronize", "Synchronize after graph.launch()"),
        (drv.Event, "record", "Pass it the captured stream, as given to capture(stream)"),
    ):
        title = f"{owner.__name__}.{name}"
        yield owner, name, _not_recorded(title, getattr(owner, name), remedy, is_copy=False)


@contextmanager
def _pycuda_stream(recording: Recording, stream: Any) -> Iterator[Any]:
    """PyCUDA's copies take only its own streams, so another library's is forked."""
    if stream is not None or isinstance(recording.stream_object, drv.Stream):
        yield recording.stream_object if stream is None else stream
        return
    fork = drv.Stream(1)
    recording.arguments.append(fork)
    _native.order_streams(recording.stream, fork.handle)
    try:
        yield fork
    finally:
        _native.order_streams(fork.handle, recording.stream)


def _recorded(name: str, original: Function, operand_count: int) -> Function:
    def record(*operands: Any, stream: Any = None, **named: Any) -> Any:
        if len(operands) == operand_count + 1 and stream is None:
            *positional, stream = operands
            operands = tuple(positional)
        recording = _native.join_capture(stream, name)
        if recording is None:
            with _explained(name, _MOVE_OUT):
                return original(*operands, stream=stream, **named)
        if name == "memcpy_dtod_async" and _is_onto_itself(operands):
            return None
        if name == "memcpy_htod_async":
            recording.note_upload(operands[1] if len(operands) == 2 else named["src"])
        recording.hold(*operands, *named.values())
        recording.arguments.append((operands, named))  # A NumPy scalar is host memory here.
        with _pycuda_stream(recording, stream) as captured:
            return original(*operands, stream=captured, **named)

    return record


def _is_onto_itself(operands: tuple[Any, ...]) -> bool:
    """`u[1:] += v` ends with such a copy."""
    with suppress(TypeError):
        return len(operands) == 3 and operator.index(operands[0]) == operator.index(operands[1])
    return False


def _in_own_capture(recorded: Function, original: Function) -> Function:
    def call(*operands: Any, **named: Any) -> Any:
        if _native.own_recording():
            return recorded(*operands, **named)
        with _explained(original.__name__, _MOVE_OUT):
            return original(*operands, **named)

    return call


def _recorded_pitched_copy(copy_class: Any) -> Function:
    original, name = copy_class.__call__, f"{copy_class.__name__}()"

    def record(copy: Any, *arguments: Any, **named: Any) -> Any:
        stream = arguments[0] if arguments and isinstance(arguments[0], drv.Stream) else None
        # GPUArray's asynchronous methods pass on their stream, even if it is None.
        if stream is None and arguments != (None,):
            sides = (copy.src_memory_type, _UPLOAD), (copy.dst_memory_type, _DOWNLOAD)
            for memory_type, remedy in sides:
                if memory_type == drv.memory_type.HOST:
                    return _not_recorded(name, original, remedy)(copy, *arguments, **named)
        recording = _native.join_capture(stream, name)
        if recording is None:
            with _explained(name, _MOVE_OUT):
                return original(copy, *arguments, **named)
        sides_given = vars(copy).get(_OPERANDS, {})
        if copy.src_memory_type == drv.memory_type.HOST and "src" in sides_given:
            recording.note_upload(sides_given["src"])
        operands = list(sides_given.values())
        recording.hold(*operands)
        recording.arguments.append(operands)
        with _pycuda_stream(recording, stream) as captured:
            return original(copy, captured)

    return record


def _remembering(setter: Function, side: str) -> Function:
    def set_operand(copy: Any, operand: Any) -> None:
        setter(copy, operand)
        vars(copy).setdefault(_OPERANDS, {})[side] = operand

    return set_operand


def _not_recorded(name: str, original: Function, remedy: str, *, is_copy: bool = True) -> Function:
    def call(*arguments: Any, **named: Any) -> Any:
        # The driver would run it at once, if the captured stream is non-blocking.
        has_stream = any(isinstance(each, drv.Stream) for each in (*arguments, *named.values()))
        recording = _native.own_recording()
        if is_copy and not has_stream and recording and not recording.is_blocking:
            raise LogicError(f"{name} cannot be recorded in a graph. {remedy}.")
        with _explained(name, remedy):
            return original(*arguments, **named)

    return call


@contextmanager
def _explained(name: str, remedy: str) -> Iterator[None]:
    """Tells both the caller and the captures what the driver has refused."""
    try:
        yield
    except drv.LogicError as error:
        recordings = _native.all_recordings()
        invalidated = [each for each in recordings if not _native.capture_state(each.stream)[0]]
        if not invalidated:
            raise
        own = _native.own_recording()
        if own in invalidated:
            failure = f"{name} cannot be recorded in a graph. {remedy}"
        else:
            failure = (
                f"one thread called {name} while another was capturing a graph. To let other "
                "threads use the default stream, capture a non-blocking one, as in "
                "capture(Stream(1)). None may synchronize the context"
            )
        for recording in invalidated:
            recording.failure = recording.failure or failure
        raise LogicError(f"{error}: {invalidated[0].failure}.") from None
