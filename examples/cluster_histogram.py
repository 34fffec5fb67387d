"""A histogram with more bins than one block's shared memory holds, spread over a cluster.

Needs compute capability 9.0.
"""

import numpy as np
import pycuda.autoinit  # noqa: F401
from pycuda import gpuarray

import pycuda_coop

histogram = pycuda_coop.SourceModule("""
#include <cooperative_groups.h>
__global__ void histogram(const int *samples, int n, int *counts, int bins_per_block) {
  extern __shared__ int bins[];
  auto cluster = cooperative_groups::this_cluster();
  for (int bin = threadIdx.x; bin < bins_per_block; bin += blockDim.x) bins[bin] = 0;
  cluster.sync();

  for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x) {
    int *owner = cluster.map_shared_rank(bins, samples[i] / bins_per_block);
    atomicAdd(owner + samples[i] % bins_per_block, 1);
  }
  cluster.sync();  // No block may leave while others still write to its memory.

  int *mine = counts + cluster.block_rank() * bins_per_block;
  for (int bin = threadIdx.x; bin < bins_per_block; bin += blockDim.x)
    atomicAdd(mine + bin, bins[bin]);
}""").get_function("histogram")
BINS, CLUSTER = 80_000, 4

samples = np.random.default_rng(0).integers(BINS, size=4_000_000, dtype=np.int32)
on_device, counts = gpuarray.to_gpu(samples), gpuarray.zeros(BINS, np.int32)
histogram(
    on_device, len(samples), counts, BINS // CLUSTER,
    block=512, grid="max", cluster=CLUSTER, shared=4 * BINS // CLUSTER,
)  # fmt: skip

np.testing.assert_array_equal(counts.get(), np.bincount(samples, minlength=BINS))
print(f"{len(samples)} samples in {BINS} bins, over clusters of {CLUSTER} blocks: correct")
