"""The bodies of while_, if_ and else_."""

from __future__ import annotations

import numbers
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from .. import _native
from .._errors import LogicError
from .._pycuda import drv
from . import conditions
from .carried_values import CarriedValues
from .conditions import Condition, Step
from .operands import Operands, extent_of
from .owners import DEVICE_ALLOCATIONS, gpu_array_class
from .recording import Body, Branch, Recording
from .streams import private_stream
from .variables import frame_of_with_statement

DRIVER = (12, 4)
_NO_CONDITION = Condition(None, 0, is_float=False)
_CONSTANT_CONDITION = (
    "no work in the body of while_() is given the array of its condition, so the loop would run "
    "never or max_iterations times. To compute the condition in each iteration, pass a function, "
    "as in while_(lambda: x > 0, ...). If the array is meant as it is, pass `lambda: array`."
)
_UNRECORDED_CONDITION = (
    "the condition of while_() gives a new array on each call, but records no work, so the loop "
    "would not compute it again. Its library's current stream must be the captured one."
)


def check_iterations(count: object) -> int:
    if not isinstance(count, numbers.Integral) or isinstance(count, bool):
        raise TypeError(f"max_iterations must be an integer, not {count!r}")
    if not 0 <= int(count) < 2**64:
        raise ValueError(f"max_iterations must be from 0 to 2**64 - 1, not {count}")
    return int(count)


class Loop(NamedTuple):
    """What ``with graph.while_(...) as loop`` gives."""

    #: A 0-d GPUArray of int64: the iterations of the loop's last run.
    iterations: Any


@contextmanager
def loop(recording: Recording, condition: Any, max_iterations: int) -> Iterator[Loop]:
    before = _native.capture_state(recording.stream)[2]
    first = conditions.evaluate(condition, "while_()")
    must_change = not callable(condition) and _is_meant_to_change(condition, recording, before)
    counter = conditions.State()
    idle = private_stream("counters", is_blocking=False)
    _native.zero_counter_now(int(counter.gpudata), idle.handle)
    conditional = _Conditional(recording, counter, max_iterations)
    frame = frame_of_with_statement()
    carried = CarriedValues(frame, condition) if frame and max_iterations > 1 else None

    with conditional.body("while", Step.ENTER_LOOP, first):
        yield Loop(gpu_array_class()((), np.int64, gpudata=counter.gpudata, base=counter))
        is_open, _, body = _native.capture_state(recording.stream)
        if is_open and carried:
            operands = Operands(recording, body)
            carried.refuse_any(operands)
            if must_change and not operands.include(extent_of(_whole_array(condition))):
                raise LogicError(_CONSTANT_CONDITION)
        again = _evaluate_again(condition, recording)
        recording.condition_setters[conditional.set(Step.REPEAT_LOOP, again)] = None


def _whole_array(view: Any) -> Any:
    while True:
        base = getattr(view, "base", None)
        base = getattr(view, "_base", None) if base is None else base  # PyTorch's name.
        if not hasattr(type(base), "__cuda_array_interface__"):
            return view
        view = base


def _is_meant_to_change(array: Any, recording: Recording, graph_so_far: int) -> bool:
    """Another library's array may be a constant, unless this capture has computed it."""
    whole = _whole_array(array)
    if isinstance(whole, gpu_array_class()):
        # A bare address may be that of a __device__ variable, which a kernel reaches by name.
        return isinstance(vars(whole).get("gpudata"), DEVICE_ALLOCATIONS)
    return bool(graph_so_far) and Operands(recording, graph_so_far).include(extent_of(whole))


def _evaluate_again(condition: Any, recording: Recording) -> Condition:
    position = _native.capture_state(recording.stream)
    again = conditions.evaluate(condition, "while_()")
    if callable(condition) and position[0] and _native.capture_state(recording.stream) == position:
        once_more = conditions.evaluate(condition, "while_()")
        if extent_of(once_more.array) != extent_of(again.array):
            raise LogicError(_UNRECORDED_CONDITION)
    return again


@contextmanager
def branch(recording: Recording, condition: Any) -> Iterator[None]:
    value = conditions.evaluate(condition, "if_()")
    conditional = _Conditional(recording, conditions.State())
    with conditional.body("if", Step.TAKE_BRANCH, value) as node:
        yield
    recording.last_branch = Branch(node, conditional.state)


@contextmanager
def other_branch(recording: Recording) -> Iterator[None]:
    last = recording.last_branch
    if last is None or last.node != _native.capture_state(recording.stream)[1]:
        raise LogicError("else_() must directly follow the block of an if_()")
    with _Conditional(recording, last.value).body("else", Step.TAKE_OTHER_BRANCH, _NO_CONDITION):
        yield


class _Conditional:
    def __init__(self, recording: Recording, state: Any, max_iterations: int = 0) -> None:
        if _native.own_recording() is not recording:
            raise LogicError("a body must be entered in the capture that made it")
        self.state = state
        self._recording = recording
        self._max_iterations = max_iterations
        self._handle = _native.make_conditional_handle()

    def set(self, step: Step, condition: Condition) -> int:
        """Returns the node."""
        kernel = conditions.setter(step)
        kernel(
            self._handle, int(step), *condition, self.state, self._max_iterations, block=1, grid=1
        )
        return _native.capture_state(self._recording.stream)[1]

    @contextmanager
    def body(self, name: str, step: Step, condition: Condition) -> Iterator[int]:
        """If the block raises, the body stays open until the capture ends, and fails."""
        recording = self._recording
        setter = self.set(step, condition)
        with _explained(recording, f"start of {name}_()"):
            node, graph = _native.begin_body(self._handle, step == Step.ENTER_LOOP)
        recording.condition_setters[setter] = node
        recording.bodies[node] = Body(name, graph)
        yield node
        if _native.capture_state(recording.stream)[0] and not _native.graph_nodes(graph):
            # Before CUDA 12.8, the driver hangs on an empty body.
            recording.condition_setters[self.set(Step.DO_NOTHING, _NO_CONDITION)] = None
        with _explained(recording, f"end of {name}_()"):
            _native.end_body()
        recording.unended_bodies -= 1


@contextmanager
def _explained(recording: Recording, place: str) -> Iterator[None]:
    try:
        yield
    except drv.LogicError as error:
        recording.failure = recording.cause_of(error)
        raise LogicError(f"{error}, at the {place}: {recording.failure}.") from None
