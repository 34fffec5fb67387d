"""One solver in four forms: a loop of launches, a graph, a while_ graph, and a single kernel.

It solves 2.02 u[i] - u[i - 1] - u[i + 1] = f[i] by Jacobi's method, and times each form.
"""

import statistics
import time

import numpy as np
import pycuda.autoinit  # noqa: F401
import scipy.linalg
from pycuda import gpuarray

import pycuda_coop

module = pycuda_coop.SourceModule("""
#include <pycuda_coop/grid.cuh>
#include <pycuda_coop/view.cuh>

// [step]
// Computes one point, and tells if it has changed. u and next have a zero at each end.
__device__ bool relax(const double *f, const double *u, double *next, int i) {
  next[i + 1] = (f[i] + u[i] + u[i + 2]) / 2.02;
  return fabs(next[i + 1] - u[i + 1]) > 1e-9;
}

__global__ void step(const double *f, const double *u, double *next, int n, int *changed) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n && relax(f, u, next, i)) *changed = 1;
}
// [end]

// [solve]
using cuda::std::span;

__global__ void solve(pycuda_coop::Grid grid, span<const double> f, span<double> u, span<double> v,
                      int max_iterations) {
  const int n = f.size();
  for (int iteration = 0; iteration < max_iterations; ++iteration) {
    bool changed = false;
    for (auto i : grid.range(n)) changed |= relax(f.data(), u.data(), v.data(), i);
    grid.sync();  // In place of the end of the first launch.
    for (auto i : grid.range(n)) changed |= relax(f.data(), v.data(), u.data(), i);
    if (!grid.any(changed)) break;  // Also a barrier. Every thread gets the same value.
  }
}
// [end]
""")
step, solve = module.get_function("step"), module.get_function("solve")

N, MAX_ITERATIONS = 50_000, 10_000
f = gpuarray.to_gpu(np.random.default_rng(0).random(N))
u, v = gpuarray.zeros(N + 2, np.float64), gpuarray.zeros(N + 2, np.float64)
changed = gpuarray.zeros((), np.int32)


# [loop]
def iterate() -> None:
    changed.fill(0)
    step(f, u, v, N, changed, work=N)
    step(f, v, u, N, changed, work=N)


def with_launches() -> None:
    for _ in range(MAX_ITERATIONS):
        iterate()
        if not changed.get():  # The host waits for the GPU here.
            break
    # [end]


# [graph]
with pycuda_coop.capture() as one_iteration:
    iterate()  # Recorded, not run.


def with_a_graph() -> None:
    for _ in range(MAX_ITERATIONS):
        one_iteration.launch()
        if not changed.get():
            break
    # [end]


# [while]
with pycuda_coop.capture() as whole_loop:
    changed.fill(1)
    with whole_loop.while_(changed, max_iterations=MAX_ITERATIONS):
        iterate()


def with_a_while_graph() -> None:
    whole_loop.launch()
    pycuda_coop.wait()
    # [end]


# [kernel]
def with_one_kernel() -> None:
    solve(f, u, v, MAX_ITERATIONS, work=N)
    pycuda_coop.wait()
    # [end]


expected = scipy.linalg.solveh_banded([[-1.0] * N, [2.02] * N], f.get())
forms = (with_launches, with_a_graph, with_a_while_graph, with_one_kernel)
seconds: dict[str, list[float]] = {form.__name__: [] for form in forms}
for form in forms * 5:
    u.fill(0)
    pycuda_coop.wait()
    start = time.perf_counter()
    form()
    seconds[form.__name__].append(time.perf_counter() - start)
    np.testing.assert_allclose(u.get()[1:-1], expected, atol=1e-6)
for name, times in seconds.items():
    print(f"{name:>18}: {1000 * statistics.median(times):6.2f} ms, correct")
