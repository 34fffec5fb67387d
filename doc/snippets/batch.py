"""The batch of doc/grid.rst."""

import numpy as np
import pycuda.autoinit  # noqa: F401
from pycuda import gpuarray

import pycuda_coop

SOURCE = """
#include <pycuda_coop/grid.cuh>
#include <pycuda_coop/view.cuh>

__global__ void center(pycuda_coop::Grid grid, pycuda_coop::View<double, 2> x) {
  const int row = grid.batch_index(), n = x.extent(1);
  double sum = 0;
  for (auto i : grid.range(n)) sum += x(row, i);
  const double mean = grid.sum(sum) / n;  // Of this row alone.
  for (auto i : grid.range(n)) x(row, i) -= mean;
}
"""
values = np.random.default_rng(0).random((500, 3000))
x = gpuarray.to_gpu(values)

# [launch]
center = pycuda_coop.SourceModule(SOURCE).get_function("center")
center(x, work=x.shape[1], batch=x.shape[0])
# [end]

np.testing.assert_allclose(x.get(), values - values.mean(axis=1, keepdims=True), atol=1e-12)
print("correct")
