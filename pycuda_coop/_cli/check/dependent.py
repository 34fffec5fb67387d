"""The mistakes of a dependent launch, which may start before the kernel ahead of it has ended."""

from __future__ import annotations

from collections import deque
from typing import NamedTuple

from ... import _native
from ..._graphs.operands import Extent
from .findings import Findings
from .kernels import Launch

_MOST_WRITES = 256


class _Write(NamedTuple):
    memory: Extent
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
        if not (is_dependent and kernel) or (kernel.access.waits and not kernel.access.triggers):
            writes.clear()  # Those kernels end before the next one can start.
        for index, memory in launch.pointers():
            if kernel and index in kernel.access.writes:
                writes.append(_Write(memory, launch.name))

    def _check_dependent(self, launch: Launch, writes: deque[_Write]) -> None:
        assert launch.kernel is not None
        if not launch.kernel.access.waits:
            self._findings.add(
                f'"{launch.name}" is a dependent launch, and never calls '
                "cudaGridDependencySynchronize(), so it races with the kernel ahead of it. Call "
                "that before it uses that kernel's memory, or leave out "
                "programmatic_stream_serialization."
            )
            return
        for index, memory in launch.pointers():
            if index not in launch.kernel.access.constant_reads:
                continue
            for write in tuple(writes):
                if memory.overlaps(write.memory):
                    self._findings.add(
                        f"{launch.kernel.signature.subject(index)}: this dependent launch reads it "
                        f'as constant, and "{write.kernel}" ahead of it may write there. nvcc can '
                        "move such a load above cudaGridDependencySynchronize(), where it reads "
                        "old values. Remove __restrict__ from the kernel's pointers, and __ldg().",
                        kind=(launch.name, index, "__restrict__"),
                    )
