"""Builds a module as if __restrict__ were not there, if other blocks write while its kernels run.

The word promises that only this pointer reaches its memory. So nvcc keeps a loaded value across a
barrier, or moves a load above one, and the thread misses what another block has written.
"""

from __future__ import annotations

import re

from .._signatures.ptx import Ptx
from .nvcc import Output

IGNORING_OPTIONS = ("-D__restrict__=", "-D__restrict=")

# In the C that nvcc generates for the device. Its own declarations, as of printf(), do not count.
_USE = re.compile(rb"^(?!.*__device_builtin__).*__restrict", re.MULTILINE)
# Every barrier of a Grid leaves this name in the PTX: see block_barriers.cuh.
GRID_BARRIER_MARK = "pycuda_coop_needs_barriers"
_WAITS = ("griddepcontrol.wait", "barrier.cluster.wait", GRID_BARRIER_MARK)
_WAIT_IN_SOURCE = re.compile(r"pycuda_coop::Grid|this_grid|cudaGridDependencySynchronize")


def is_likely_ignored(source: str) -> bool:
    """A guess from the text, which saves a compile when it is right."""
    return "__restrict" in source and _WAIT_IN_SOURCE.search(source) is not None


def must_be_ignored(output: Output, *, was_ignored: bool) -> bool:
    if not was_ignored and not any(map(_USE.search, output.files(".gpu"))):
        return False
    return any(
        _waits_for_other_blocks(Ptx(text.decode("latin-1"))) for text in output.files(".ptx")
    )


def _waits_for_other_blocks(ptx: Ptx) -> bool:
    return any(wait in ptx.text for wait in _WAITS) or bool(ptx.kernels_that_may_sync())
