"""The smallest use of grid.sync(): each block reads what its neighbour wrote."""

import numpy as np
import pycuda.autoinit  # noqa: F401
from pycuda import gpuarray

import pycuda_coop

rotate = pycuda_coop.SourceModule("""
#include <cooperative_groups.h>
__global__ void rotate(int *mine, int *next, int scale) {
  mine[blockIdx.x] = scale * blockIdx.x;
  cooperative_groups::this_grid().sync();  // Every block's write is now visible.
  next[blockIdx.x] = mine[(blockIdx.x + 1) % gridDim.x];
}""").get_function("rotate")

blocks = rotate.get_max_cooperative_grid_size(block=1)
mine, following = gpuarray.empty(blocks, np.int32), gpuarray.empty(blocks, np.int32)
rotate(mine, following, 10, block=1, grid=blocks, cooperative=True)

np.testing.assert_array_equal(following.get(), np.roll(10 * np.arange(blocks), -1))
print(f"{blocks} blocks each read their neighbour's value: correct")
