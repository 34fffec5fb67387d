"""The Python side of <pycuda_coop.cuh>."""

from __future__ import annotations

import math
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ._config import LaunchConfig, Size
from ._device import current_device

# The layout in pycuda_coop_exchange.cuh: a header, then two halves with a slot for each block.
_HEADER_BYTES = 256
_MOST_PADDING_SLOTS = 160
_MOST_BLOCKS_PER_MULTIPROCESSOR = 32
_SMALLEST_VALUE = 16  # Forgives the usual slip: the dtype of one of two sums.
_LARGEST_VALUE = 752  # A block keeps 64 values in its 48 KiB of static shared memory.


def get_include() -> str:
    """Return the folder of ``pycuda_coop.cuh``, for ``include_dirs`` or nvcc's ``-I``."""
    return str(Path(__file__).with_name("include"))


def grid_workspace(grid: Size | str, dtype: DTypeLike) -> Any:
    """Return a GPUArray for ``grid_reduce`` and ``grid_exclusive_scan`` to work in.

    It serves values no larger than `dtype`. `grid` is a size or ``"max"``; since that costs little,
    there is always room for the largest grid that the device can hold. Launches that may run at
    the same time need a workspace each.
    """
    from pycuda import gpuarray

    size = LaunchConfig(grid=grid, block=1).grid
    most = current_device("grid_workspace()").multiprocessor_count * _MOST_BLOCKS_PER_MULTIPROCESSOR
    blocks = most if isinstance(size, str) else math.prod(size)
    if not 0 < blocks <= most:
        raise ValueError(f"grid must have from 1 to {most} blocks on this device, not {blocks}")
    value_bytes = np.dtype(dtype).itemsize
    if not 0 < value_bytes <= _LARGEST_VALUE:
        raise ValueError(f"dtype must have from 1 to {_LARGEST_VALUE} bytes, not {value_bytes}")

    half = (most + _MOST_PADDING_SLOTS) * max(value_bytes, _SMALLEST_VALUE)
    half += -half % _HEADER_BYTES
    memory = np.zeros((_HEADER_BYTES + 2 * half) // 4, np.uint32)
    memory[1] = half
    return gpuarray.to_gpu(memory)
