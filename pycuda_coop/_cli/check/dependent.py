"""The mistakes of a dependent launch, which may start before the kernel ahead of it has ended."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from ... import _native
from ..._signatures.model import Pointer
from .findings import Findings
from .kernels import Launch

_MOST_WRITES = 256


class _Write(NamedTuple):
    memory: range
    kernel: str


class DependentLaunches:
    def __init__(self, findings: Findings) -> None:
        self._findings = findings
        # By context and stream: what the kernels may write that a dependent launch can overlap.
        self._writes: dict[tuple[int, int], deque[_Write]] = {}

    def forget(self) -> None:
        """The program has waited for the GPU."""
        self._writes.clear()

    def check(self, launch: Launch) -> None:
        place, kernel = (_native.current_context(), launch.stream), launch.kernel
        writes = self._writes.setdefault(place, deque(maxlen=_MOST_WRITES))
        is_dependent = launch.attributes.get("programmatic_stream_serialization")
        if is_dependent and kernel:
            self._check_dependent(launch, writes)
        if not (is_dependent and kernel) or (kernel.overlap.waits and not kernel.overlap.triggers):
            writes.clear()  # Those kernels end before the next one can start.
        for index, pointer, memory in _pointers(launch):
            if kernel and index in kernel.overlap.writes and not pointer.is_const:
                writes.append(_Write(memory, launch.name))

    def _check_dependent(self, launch: Launch, writes: deque[_Write]) -> None:
        assert launch.kernel is not None
        if not launch.kernel.overlap.waits:
            self._findings.add(
                f'"{launch.name}" is a dependent launch, and never calls '
                "cudaGridDependencySynchronize(), so it races with the kernel ahead of it. Call "
                "that before it uses that kernel's memory, or leave out "
                "programmatic_stream_serialization."
            )
            return
        for index, _, memory in _pointers(launch):
            if index not in launch.kernel.overlap.constant_reads:
                continue
            for write in tuple(writes):
                if memory.start < write.memory.stop and write.memory.start < memory.stop:
                    self._findings.add(
                        f"{launch.kernel.signature.subject(index)}: this dependent launch reads it "
                        f'as constant, and "{write.kernel}" ahead of it may write there. nvcc can '
                        "move such a load above cudaGridDependencySynchronize(), where it reads "
                        "old values. Remove __restrict__ from the kernel's pointers, and __ldg().",
                        kind=(launch.name, index, "__restrict__"),
                    )


def _pointers(launch: Launch) -> Iterator[tuple[int, Pointer, range]]:
    parameters = launch.kernel.signature.parameters if launch.kernel else []
    for index, (parameter, value) in enumerate(zip(parameters, launch.values, strict=False)):
        start, size = int.from_bytes(value, "little"), None
        if not isinstance(parameter.type, Pointer) or not start:
            continue
        if len(launch.arguments) == len(parameters):
            with suppress(ValueError):  # An address, or In().
                start, size = _native.memory_extent(launch.arguments[index])
        yield index, parameter.type, range(start, start + (size or 1))
