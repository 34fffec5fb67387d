"""The Python side of <pycuda_coop.cuh>."""

from __future__ import annotations

import math
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ._config import LaunchConfig, Size
from ._device import current_device

# The layout of pycuda_coop::detail::workspace: a header, then two halves of one size.
_LINE = 256
_MOST_BLOCKS_PER_MULTIPROCESSOR = 32


def get_include() -> str:
    """Return the folder of ``pycuda_coop.cuh``, for ``include_dirs`` or nvcc's ``-I``."""
    return str(Path(__file__).with_name("include"))


def grid_workspace(grid: Size | str, dtype: DTypeLike) -> Any:
    """Return a GPUArray for ``grid_reduce`` and ``grid_exclusive_scan`` to work in.

    It serves grids of up to `grid` blocks, or of any cooperative size if that is ``"max"``, and
    values no larger than `dtype`. Launches that may run at the same time need one each.
    """
    from pycuda import gpuarray

    size = LaunchConfig(grid=grid, block=1).grid
    device = current_device("grid_workspace()")
    if isinstance(size, str):
        blocks = device.multiprocessor_count * _MOST_BLOCKS_PER_MULTIPROCESSOR
    else:
        blocks = math.prod(size)
    half = blocks * np.dtype(dtype).itemsize
    if not 0 < half <= 2**31:
        raise ValueError(f"a workspace holds from 1 byte to 2 GiB, not {blocks} x {np.dtype(dtype)}")
    half += -half % _LINE

    words = np.zeros((_LINE + 2 * half) // 4, np.uint32)
    words[1] = half
    return gpuarray.to_gpu(words)
