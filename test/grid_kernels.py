"""Kernels with a Grid parameter, for several test files. None can wait without bound."""

import numpy as np
from pycuda import driver as drv
from pycuda import gpuarray
from rescue import capped_kernel

SOURCE = """#include <cooperative_groups.h>
#include <pycuda_coop/grid.cuh>
using pycuda_coop::Grid;

__device__ double seconds() {
  unsigned long long now;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
  return 1e-9 * double(now % (1ull << 50));
}
__device__ void pause(double time) {
  for (const double start = seconds(); fabs(seconds() - start) < time;) {}
}
__device__ int left() { return (blockIdx.x + gridDim.x - 1) % gridDim.x; }
__device__ int right() { return (blockIdx.x + 1) % gridDim.x; }

enum Barrier { whole, sum, scan, arrays, neighbours };
__device__ __forceinline__ void meet(Grid &grid, int barrier) {
  __shared__ int values[4];
  if (barrier == whole) grid.sync();  // whole
  if (barrier == sum) grid.sum(1);  // sum
  if (barrier == scan) grid.exclusive_scan(1, 0, [](int a, int b) { return a + b; });  // scan
  if (barrier == arrays) grid.sum_arrays(values, 4);  // arrays
  if (barrier == neighbours) grid.sync_with(left(), right());  // neighbours
}

// Uses every kind of barrier. Each round adds 1 to counts[0] if right, or else to counts[1].
__global__ void verify(Grid grid, int rounds, int salt, int *counts) {
  __shared__ long long values[40];
  const long long n = grid.size();
  for (int round = 0; round < rounds; ++round) {
    const long long base = salt + round;
    for (int i = threadIdx.x; i < 40; i += blockDim.x) values[i] = base + i;
    grid.sum_arrays(values, 40);
    bool wrong = values[39] != (base + 39) * gridDim.x;
    grid.sync_with(left(), right());
    wrong |= grid.sum(base + grid.rank()) != base * n + n * (n - 1) / 2;
    wrong = grid.max(int(wrong));
    if (grid.rank() == 0) atomicAdd(counts + wrong, 1);
  }
}

// It takes at least `steps` times `time` seconds, and then sets *finished.
__global__ void run_long(Grid grid, int barrier, int steps, double time, int *finished) {
  for (int step = 0; step < steps; ++step) {
    pause(time);
    meet(grid, barrier);
    grid.report(step + 1, steps);
  }
  *finished = 1;
}

// One block pauses before the second barrier, or returns if `time` is negative.
__global__ void straggle(Grid grid, int barrier, int block, double time, int *finished) {
  meet(grid, barrier);
  if (blockIdx.x == block && time < 0) return;
  if (blockIdx.x == block) pause(time);
  meet(grid, barrier);
  if (right() == block) *finished = 1;
}

// Blocks 3 and 4 pause as they combine their warps' sums.
__global__ void slow_operator(Grid grid, double time, int *total) {
  const auto add = [&](int a, int b) {
    if ((blockIdx.x == 3 || blockIdx.x == 4) && a == 32 && b == 32) pause(time);
    return a + b;
  };
  *total = grid.reduce(1, add);  // operator
}

// The late block's result is always right, so it must not overwrite the others'.
__global__ void sum_then_pause(Grid grid, const int *steps, int *totals) {
  if (blockIdx.x == 1) pause(1e-4);
  totals[blockIdx.x] = grid.sum(*steps);
  for (int step = 0; step < *steps; ++step) pause(2e-4), grid.sync();
}

// Counts operands that no thread has given. The later blocks' totals come late.
__global__ void count_foreign_operands(Grid grid, int *count) {
  if (blockIdx.x != 0) pause(1e-3);
  grid.reduce(-1, [=](int a, int b) {
    if (a != -1 || b != -1) atomicAdd(count, 1);
    return a;
  });
}

__global__ void lose_threads(Grid grid, int barrier, int count) {
  if (grid.rank() >= count) return;
  meet(grid, barrier);
}

__global__ void name_partners(Grid grid, const int *partners) {
  grid.sync_with(partners[blockIdx.x]);  // partners
}

__global__ void mix_barriers(Grid grid, int steps, double time, bool with_whole, int *finished) {
  for (int step = 0; step < steps; ++step) {
    pause(time);
    grid.sync_with(left(), right());
    if (step % 8 == 7) cooperative_groups::this_grid().sync();
    if (with_whole) grid.sync();
  }
  *finished = 1;
}

__global__ void plain_pause(double time) { pause(time); }
"""
BARRIERS = ["whole", "sum", "scan", "arrays", "neighbours"]
# Steps, and seconds for each. If a stop fails, run_long ends by itself.
LONG = 20_000, 2e-4


def grid_kernel(name, timeout=10):
    return capped_kernel(SOURCE, name, timeout)


def line_of(comment):
    (number,) = (n for n, line in enumerate(SOURCE.splitlines(), 1) if line.endswith(comment))
    return number


def zeros(count=1):
    array = gpuarray.zeros(count, np.int32)
    drv.Context.synchronize()  # A non-blocking stream would not wait for the memset.
    return array


def check_next_launch(stream=None, **sizes):
    counts = zeros(2)
    grid_kernel("verify")(5, 1, counts, stream=stream, **{"block": 64} | sizes)
    drv.Context.synchronize()
    assert counts.get().tolist() == [5, 0]
