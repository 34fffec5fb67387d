"""What the checks know of a kernel, and of one launch."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

from ... import _native
from ..._signatures.model import Pointer
from ..._signatures.ptx import Ptx
from ..._signatures.signatures import Signature
from .arguments import ArgumentChecks
from .deadline import Deadline


class Access(NamedTuple):
    """What a kernel's PTX does. The sets hold indices of parameters."""

    waits: bool  # For the kernel ahead of a dependent launch.
    triggers: bool
    has_dynamic_shared_memory: bool
    reads: set[int]
    constant_reads: set[int]
    writes: set[int]


def access_of(ptx: Ptx, symbol: str, signature: Signature) -> Access:
    code, hidden = ptx.code_of(symbol), int(signature.has_grid)
    written = {index - hidden for index in ptx.parameters_written_through(symbol)}
    return Access(
        "griddepcontrol.wait" in code,
        "griddepcontrol.launch_dependents" in code,
        ptx.uses_dynamic_shared_memory(symbol),
        {index - hidden for index in ptx.parameters_read_through(symbol)},
        {index - hidden for index in ptx.parameters_read_as_constant(symbol)},
        {
            index
            for index, parameter in enumerate(signature.parameters)
            if index in written and isinstance(parameter.type, Pointer)
            if not parameter.type.is_const
        },
    )


@dataclass
class Kernel:
    signature: Signature
    access: Access
    deadline: Deadline | None
    arguments: ArgumentChecks | None = None  # A kernel of our own SourceModule checks its own.
    # None unless it has __restrict__ and syncs its grid.
    lost_loads: set[int] | None = None


class Launch(NamedTuple):
    name: str
    kernel: Kernel | None  # None if no SourceModule has compiled it.
    line: str
    attributes: dict[str, Any]
    shared: int
    stream: int
    arguments: tuple[Any, ...]
    values: list[bytes]  # One for each parameter. Empty before CUDA 12.4.
    is_captured: bool
    waits: bool

    def pointers(self) -> Iterator[tuple[int, range]]:
        """The index of each pointer parameter, and its memory. An address counts as one byte."""
        parameters = self.kernel.signature.parameters if self.kernel else []
        for index, (parameter, value) in enumerate(zip(parameters, self.values, strict=False)):
            start, size = int.from_bytes(value, "little"), None
            if not isinstance(parameter.type, Pointer) or not start:
                continue
            if len(self.arguments) == len(parameters):
                with suppress(ValueError):  # An address, or In().
                    start, size = _native.memory_extent(self.arguments[index])
            yield index, range(start, start + (size or 1))


def overlap(first: range, second: range) -> bool:
    return first.start < second.stop and second.start < first.stop
