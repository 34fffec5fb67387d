"""Bratu's problem, u'' + strength exp(u) = 0 with u = 0 at both ends, for many strengths at once.

Each strength is one problem of a batch, and iterates until it has converged. The arguments, if any,
are the number of strengths and the number of points.
"""

import sys
import time

import numpy as np
import pycuda.autoinit  # noqa: F401
import scipy.optimize
from pycuda import gpuarray

import pycuda_coop

SOURCE = """
#include <pycuda_coop/grid.cuh>
#include <pycuda_coop/view.cuh>
using pycuda_coop::View;

// Each row of u is one problem's. Red-black over-relaxation updates it in place.
__global__ void solve(pycuda_coop::Grid grid, View<const double, 1> strengths, View<double, 2> u,
                      View<int, 1> iterations, int max_iterations) {
  const int problem = grid.batch_index(), n = u.extent(1);
  const double source = strengths(problem) / ((n - 1.0) * (n - 1.0));
  const double weight = 2 / (1 + sin(M_PI / (n - 1)));

  int iteration = 0;
  for (bool has_moved = true; has_moved && iteration < max_iterations; ++iteration) {
    double largest_step = 0;
    for (int colour = 0; colour < 2; ++colour) {
      for (int half : grid.range((n - 1 - colour) / 2)) {
        const int i = 2 * half + 1 + colour;
        const double own = u(problem, i);
        const double step = (u(problem, i - 1) + u(problem, i + 1) + source * exp(own)) / 2 - own;
        u(problem, i) = own + weight * step;
        largest_step = fmax(largest_step, fabs(step));
      }
      has_moved = grid.any(largest_step > 1e-12);  // A barrier of this problem's threads alone.
    }
  }
  if (grid.rank() == 0) iterations(problem) = iteration;
}
"""
PROBLEMS, POINTS = map(int, sys.argv[1:]) if sys.argv[1:] else (2000, 513)


def exact_solution(strength: float) -> np.ndarray:
    theta = scipy.optimize.brentq(lambda t: t - np.sqrt(2 * strength) * np.cosh(t / 4), 0, 4.79)
    x = np.linspace(0, 1, POINTS)
    return -2 * np.log(np.cosh((x - 0.5) * theta / 2) / np.cosh(theta / 4))


solve = pycuda_coop.SourceModule(SOURCE).get_function("solve")
strengths = np.linspace(0.1, 3.3, PROBLEMS)
u, iterations = gpuarray.zeros((PROBLEMS, POINTS), np.float64), gpuarray.zeros(PROBLEMS, np.int32)
on_gpu = gpuarray.to_gpu(strengths)

solve(on_gpu, u, iterations, 0, work=POINTS // 2)  # The first launch also loads the kernel.
start = time.perf_counter()
solve(on_gpu, u, iterations, max_iterations=10**6, work=POINTS // 2, batch=PROBLEMS)
pycuda_coop.wait()
seconds = time.perf_counter() - start

np.testing.assert_allclose(u.get(), list(map(exact_solution, strengths)), atol=5 / POINTS**2)
counts = iterations.get()
print(
    f"{PROBLEMS} problems took from {counts.min()} to {counts.max()} iterations, and "
    f"{1000 * seconds:.1f} ms in all: correct"
)
