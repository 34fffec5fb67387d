"""What the checks know of a kernel, and of one launch."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from ..._graphs.operands import Extent, extent_of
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
    writes_first: set[int]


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
        {index - hidden for index in ptx.parameters_written_first(symbol)},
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

    def pointers(self) -> Iterator[tuple[int, Extent]]:
        """The index of each pointer parameter, and its memory. An address counts as one byte."""
        parameters = self.kernel.signature.parameters if self.kernel else []
        has_all_arguments = len(self.arguments) == len(parameters)
        for index, (parameter, value) in enumerate(zip(parameters, self.values, strict=False)):
            address = int.from_bytes(value, "little")
            if isinstance(parameter.type, Pointer) and address:
                of_array = extent_of(self.arguments[index]) if has_all_arguments else None
                yield index, of_array or Extent(address, address + 1)
