"""The code of doc/sizing.rst."""

import numpy as np
import pycuda.autoinit
from pycuda import gpuarray

import pycuda_coop

# [stride]
reverse = pycuda_coop.SourceModule("""
#include <cooperative_groups.h>
__global__ void reverse(float *x, float *spare, int n) {
  auto grid = cooperative_groups::this_grid();
  for (int i = grid.thread_rank(); i < n; i += grid.size()) spare[i] = x[i];
  grid.sync();
  for (int i = grid.thread_rank(); i < n; i += grid.size()) x[i] = spare[n - 1 - i];
}""").get_function("reverse")

x = gpuarray.arange(5_000_000, dtype=np.float32)
spare = gpuarray.empty_like(x)
reverse(x, spare, x.size, block=256, grid="max", cooperative=True)
# [end]
np.testing.assert_array_equal(x.get(), np.arange(x.size)[::-1])

# [limit]
limit = reverse.get_max_cooperative_grid_size(256)
try:
    reverse(x, spare, x.size, block=256, grid=limit + 1, cooperative=True)
except pycuda_coop.GridTooLargeError as error:  # Nothing has run.
    reverse(x, spare, x.size, block=256, grid=error.limit, cooperative=True)
# [end]
np.testing.assert_array_equal(x.get(), np.arange(x.size))

kernel = pycuda_coop.SourceModule("""
__global__ void locate(int *multiprocessors) {
  asm("mov.u32 %0, %%smid;" : "=r"(multiprocessors[blockIdx.x]));
}""").get_function("locate")
places = gpuarray.zeros(pycuda.autoinit.device.multiprocessor_count, np.int32)
# [one each]
device = pycuda.autoinit.device
over_half = device.max_shared_memory_per_multiprocessor // 2 + 1
kernel(places, block=256, grid=device.multiprocessor_count, shared=over_half, cooperative=True)
# [end]
np.testing.assert_equal(len(set(places.get())), places.size)
print("correct")
