"""What the checks know of a kernel, and of one launch."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

from ..._signatures.ptx import Ptx
from ..._signatures.signatures import Signature
from .arguments import ArgumentChecks
from .deadline import Deadline


class Overlap(NamedTuple):
    """What matters in a dependent launch. The sets hold indices of parameters."""

    waits: bool
    triggers: bool
    constant_reads: set[int]
    writes: set[int]


def overlap_of(ptx: Ptx, symbol: str, signature: Signature) -> Overlap:
    code, hidden = ptx.code_of(symbol), int(signature.has_grid)
    return Overlap(
        "griddepcontrol.wait" in code,
        "griddepcontrol.launch_dependents" in code,
        {index - hidden for index in ptx.parameters_read_as_constant(symbol)},
        {index - hidden for index in ptx.parameters_written_through(symbol)},
    )


@dataclass
class Kernel:
    signature: Signature
    overlap: Overlap
    deadline: Deadline | None
    arguments: ArgumentChecks | None = None  # A kernel of our own SourceModule checks its own.


class Launch(NamedTuple):
    name: str
    kernel: Kernel | None  # None if no SourceModule has compiled it.
    line: str
    attributes: dict[str, Any]
    stream: int
    arguments: tuple[Any, ...]
    values: list[bytes]  # One for each parameter. Empty before CUDA 12.4.
    is_captured: bool
    waits: bool
