"""A graph that replays a cooperative kernel between plain ones, and is then updated."""

import numpy as np
import pycuda.autoinit  # noqa: F401
from pycuda import gpuarray
from pycuda.elementwise import ElementwiseKernel

import pycuda_coop

centre = pycuda_coop.SourceModule("""
#include <pycuda_coop.cuh>
__global__ void centre(double *x, int n, void *workspace) {
  const auto grid = cooperative_groups::this_grid();
  double sum = 0;
  for (int i = grid.thread_rank(); i < n; i += grid.size()) sum += x[i];
  sum = pycuda_coop::grid_reduce(sum, [](double a, double b) { return a + b; }, workspace);
  for (int i = grid.thread_rank(); i < n; i += grid.size()) x[i] -= sum / n;
}""").get_function("centre")
bend = ElementwiseKernel("double *x", "x[i] = sin(x[i])")

expected = np.random.default_rng(0).random(100_000)
x = gpuarray.to_gpu(expected)
workspace = pycuda_coop.grid_workspace("max", np.float64)


def one_round(x: gpuarray.GPUArray, gain: float) -> None:
    bend(x)
    centre(x, x.size, workspace, block=256, grid="max", cooperative=True)
    x *= gain


with pycuda_coop.capture() as graph:
    one_round(x, 1.5)  # Recorded, not run.
for _ in range(10):
    graph.launch()

with graph.update():
    one_round(x, 0.9)
graph.launch()

for gain in [1.5] * 10 + [0.9]:
    expected = gain * (np.sin(expected) - np.sin(expected).mean())
np.testing.assert_allclose(x.get(), expected, atol=1e-10)
print(" -> ".join(node.name for node in graph.nodes), "replayed 11 times: correct")
