"""The bodies of while_, if_ and else_."""

from __future__ import annotations

import numbers
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from .. import _native
from .._errors import LogicError
from .._pycuda import drv
from . import conditions
from .conditions import Condition, Step
from .loop_checks import checked_body
from .recording import Body, Branch, Recording

DRIVER = (12, 4)
_NO_CONDITION = Condition(None, 0, is_float=False)


def check_iterations(count: object) -> int:
    if not isinstance(count, numbers.Integral) or isinstance(count, bool):
        raise TypeError(f"max_iterations must be an integer, not {count!r}")
    if not 0 <= int(count) < 2**64:
        raise ValueError(f"max_iterations must be from 0 to 2**64 - 1, not {count}")
    return int(count)


@contextmanager
def loop(recording: Recording, condition: Any, max_iterations: int) -> Iterator[None]:
    first = conditions.evaluate(condition, "while_()")
    conditional = _Conditional(recording, conditions.State(), max_iterations)
    with conditional.body("while", Step.ENTER_LOOP, first):
        with checked_body(recording, condition):
            yield
        again = conditions.evaluate(condition, "while_()")
        recording.condition_setters[conditional.set(Step.REPEAT_LOOP, again)] = None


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
