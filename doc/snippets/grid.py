"""The code of doc/grid.rst."""

import numpy as np
import pycuda.autoinit  # noqa: F401
from pycuda import driver, gpuarray

import pycuda_coop

SOURCE = """
#include <pycuda_coop/grid.cuh>

__global__ void relax(pycuda_coop::Grid grid, float *u, float *next, int n, int steps) {
  for (int step = 0; step < steps; ++step) {
    float change = 0;
    for (auto i : grid.range(n)) {
      next[i] = i == 0 || i == n - 1 ? u[i] : (u[i - 1] + u[i] + u[i + 1]) / 3;
      change = fmaxf(change, fabsf(next[i] - u[i]));
    }
    if (grid.max(change) < 1e-6f) break;  // Also a barrier. All threads get the same value.
    for (auto i : grid.range(n)) u[i] = next[i];
    grid.sync();
    grid.report(step + 1, steps);
  }
}
"""
u = gpuarray.to_gpu(np.float32([0] * 49 + [1]))
spare = gpuarray.empty_like(u)

# [launch]
relax = pycuda_coop.SourceModule(SOURCE).get_function("relax")
relax(u, spare, u.size, 10**6, work=u.size)
pycuda_coop.wait(progress=True)
# [end]

np.testing.assert_allclose(u.get(), np.linspace(0, 1, 50), atol=2e-3)

u.set(np.float32([0] * 49 + [1]))
# [snapshots]
compute, copy = driver.Stream(), driver.Stream()
frames, staged = driver.pagelocked_empty((10, u.size), np.float32), gpuarray.empty_like(u)
for frame in frames:
    relax(u, spare, u.size, 20, work=u.size, stream=compute)
    compute.wait_for_event(driver.Event().record(copy))  # The last frame has left `staged`.
    staged.set_async(u, compute)
    copy.wait_for_event(driver.Event().record(compute))
    staged.get_async(copy, frame)  # This runs beside the next launch.
pycuda_coop.wait()
# [end]
np.testing.assert_array_equal(frames[-1], u.get())
np.testing.assert_array_equal(np.diff(frames.sum(axis=1)) > 0, True)

module = pycuda_coop.SourceModule("""
#include <pycuda_coop/grid.cuh>

// [scan]
// Copies the positive values of x to the front of kept, in order.
__global__ void keep_positive(pycuda_coop::Grid grid, const int *x, int n, int *kept, int *count) {
  const int total = grid.select(n, [&](int i) { return x[i] > 0; },
                                [&](int i, int place) { kept[place] = x[i]; });
  if (grid.rank() == 0) *count = total;
}

__global__ void count_keys(pycuda_coop::Grid grid, const int *keys, int n, int *histogram) {
  __shared__ int bins[64];
  for (int i = threadIdx.x; i < 64; i += blockDim.x) bins[i] = 0;
  __syncthreads();
  for (auto i : grid.range(n)) atomicAdd(&bins[keys[i] & 63], 1);
  grid.sum_arrays(bins, 64);  // It syncs the block before and after.
  for (auto i : grid.range(64)) histogram[i] = bins[i];
}

__global__ void variance(pycuda_coop::Grid grid, const int *x, int n, double *result) {
  double own_sum = 0, own_squares = 0;
  for (auto i : grid.range(n)) own_sum += x[i], own_squares += 1.0 * x[i] * x[i];
  const auto [sum, squares] = grid.sum(own_sum, own_squares);  // One barrier.
  if (grid.rank() == 0) *result = (squares - sum * sum / n) / n;
}
// [end]

// [neighbours]
__global__ void shift(pycuda_coop::Grid grid, int *u, int *next, int n, int steps) {
  const int block = blockIdx.x, piece = (n + gridDim.x - 1) / gridDim.x;
  for (int step = 0; step < steps; ++step) {
    for (int i = block * piece + threadIdx.x; i < min(n, (block + 1) * piece); i += blockDim.x)
      next[i] = i > 0 ? u[i - 1] : 0;
    grid.sync_with(block - 1, block + 1 < gridDim.x ? block + 1 : -1);
    int *const old = u;
    u = next, next = old;
  }
}
// [end]
""")
values = np.random.default_rng(0).integers(-100, 100, 2000, np.int32)
x, result, count = gpuarray.to_gpu(values), gpuarray.zeros(2000, "i"), gpuarray.zeros(1, "i")

module.get_function("keep_positive")(x, x.size, result, count, block=256)
np.testing.assert_array_equal(result.get()[: count.get()[0]], values[values > 0])
module.get_function("count_keys")(x, x.size, result, block=256)
np.testing.assert_array_equal(result.get()[:64], np.bincount(values & 63))
variance = gpuarray.zeros(1, np.float64)
module.get_function("variance")(x, x.size, variance, block=256)
np.testing.assert_allclose(variance.get(), values.var())
module.get_function("shift")(x, result, x.size, 100, block=64)
np.testing.assert_array_equal(x.get(), [0] * 100 + [*values[:-100]])
print("correct")
