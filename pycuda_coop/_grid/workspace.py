"""The Python side of <pycuda_coop.cuh>."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from .. import _native
from .._config import LaunchConfig, Size
from .._device import current_device

_MOST_BLOCKS_PER_MULTIPROCESSOR = 32
_SMALLEST_VALUE = 16  # Forgives the usual slip: the dtype of one of two sums.
_LARGEST_VALUE = 1024


def grid_workspace(grid: Size | str, dtype: DTypeLike) -> Any:
    """Return a GPUArray for ``grid_reduce`` and ``grid_exclusive_scan`` to work in.

    It serves values no larger than `dtype`. `grid` is a size or ``"max"``; since that costs little,
    there is always room for the largest grid that the device can hold. Launches that may run at
    the same time need a workspace each.
    """
    from pycuda import gpuarray

    size = LaunchConfig(grid=grid, block=1).grid
    assert size is not None
    most = current_device("grid_workspace()").multiprocessor_count * _MOST_BLOCKS_PER_MULTIPROCESSOR
    blocks = most if isinstance(size, str) else math.prod(size)
    if not 0 < blocks <= most:
        raise ValueError(f"grid must have from 1 to {most} blocks on this device, not {blocks}")
    value_bytes = np.dtype(dtype).itemsize
    if not 0 < value_bytes <= _LARGEST_VALUE:
        raise ValueError(f"dtype must have from 1 to {_LARGEST_VALUE} bytes, not {value_bytes}")

    contents = _native.initial_workspace(most, max(value_bytes, _SMALLEST_VALUE))
    workspace = gpuarray.to_gpu(np.frombuffer(contents, np.uint32))
    # The copy may return before it has landed, and a non-blocking stream would not wait for it.
    _native.synchronize_stream(_native.LEGACY_STREAM)
    return workspace
