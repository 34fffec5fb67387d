"""A sum over GPUs: a cooperative kernel on each rank, then a reduction across the ranks.

    mpirun -n 2 python mpi_sum.py

Each rank of a machine takes its own GPU. If there are too few, ranks share them.
"""

import numpy as np
from mpi4py import MPI
from pycuda import driver, gpuarray

import pycuda_coop

SOURCE = """
#include <pycuda_coop.cuh>
__global__ void sum_of_squares(const double *x, int n, double *result, void *workspace) {
  const auto grid = cooperative_groups::this_grid();
  double sum = 0;
  for (int i = grid.thread_rank(); i < n; i += grid.size()) sum += x[i] * x[i];
  sum = pycuda_coop::grid_reduce(sum, [](double a, double b) { return a + b; }, workspace);
  if (grid.thread_rank() == 0) *result = sum;
}
"""


def sum_on_gpu(values: np.ndarray) -> float:
    kernel = pycuda_coop.SourceModule(SOURCE).get_function("sum_of_squares")
    x, result = gpuarray.to_gpu(values), gpuarray.empty(1, np.float64)
    workspace = pycuda_coop.grid_workspace("max", np.float64)
    kernel(x, x.size, result, workspace, block=256, grid="max", cooperative=True)
    return float(result.get()[0])


world = MPI.COMM_WORLD
everything = np.random.default_rng(0).random(4_000_000)

driver.init()
device_number = world.Split_type(MPI.COMM_TYPE_SHARED).rank % driver.Device.count()
context = driver.Device(device_number).make_context()
try:
    total = world.allreduce(sum_on_gpu(np.array_split(everything, world.size)[world.rank]))
finally:
    context.detach()

np.testing.assert_allclose(total, everything @ everything, rtol=1e-12)
if world.rank == 0:
    print(f"Sum over {world.size} ranks, {total:.6f}: correct")
