"""Grid's barriers and collectives, and <pycuda_coop.cuh>'s, beside cooperative groups' sync.

It also shows what a kernel loses when its module is built as if __restrict__ were not there.
"""

from __future__ import annotations

from functools import partial

import numpy as np
import pycuda.autoinit
from pycuda import gpuarray
from timing import interleaved, print_machine, seconds_for

import pycuda_coop

REPEATS = 2000
WITHOUT_GRID = {
    "groups_sync": "cooperative_groups::this_grid().sync()",
    "grid_reduce": "x += 1e-9 * pycuda_coop::grid_reduce(x, add, workspace)",
    "grid_scan": "x += 1e-9 * pycuda_coop::grid_exclusive_scan(x, 0.0, add, workspace)",
}
WITH_GRID = {
    "sync": "grid.sync()",
    "sync_with": "grid.sync_with(block - 1, block + 1 < gridDim.x ? block + 1 : -1)",
    "sum": "x += 1e-9 * grid.sum(x)",
    "scan": "x += 1e-9 * grid.exclusive_scan(x, 0.0, add)",
    "sum_arrays": "__shared__ double values[256]; grid.sum_arrays(values, 256)",
}
STEPS = WITHOUT_GRID | WITH_GRID
SOURCE = "#include <pycuda_coop.cuh>\n#include <pycuda_coop/grid.cuh>\n" + "".join(
    f"""
__global__ void __launch_bounds__(1024, 2)
repeat_{name}({"pycuda_coop::Grid grid, " * (name in WITH_GRID)}double *out, void *workspace) {{
  [[maybe_unused]] const auto add = [](double a, double b) {{ return a + b; }};
  [[maybe_unused]] const int block = blockIdx.x;
  double x = *out + threadIdx.x;
  for (int i = 0; i < {REPEATS}; ++i) {{ {step}; }}
  if (x < 0) *out = x;
}}"""
    for name, step in STEPS.items()
)
# Its time is that of memory. With the word, the compiler can issue all loads before any store.
SMOOTH = """
__global__ void smooth(const float *__restrict__ from, float *__restrict__ to, int n) {
  const int first = 1 + blockIdx.x * blockDim.x * PER_THREAD + threadIdx.x;
  if (first + (PER_THREAD - 1) * blockDim.x >= n - 1) return;
#pragma unroll
  for (int k = 0; k < PER_THREAD; ++k) {
    const int i = first + k * blockDim.x;
    to[i] = (from[i - 1] + from[i] + from[i + 1]) / 3;
  }
}"""
SYNCING = "#include <pycuda_coop/grid.cuh>\n__global__ void k(pycuda_coop::Grid g) { g.sync(); }"


def microseconds(module: pycuda_coop.SourceModule, grid: int, block: int) -> dict[str, float]:
    out, workspace = gpuarray.zeros(1, np.float64), pycuda_coop.grid_workspace(grid, np.float64)
    config = pycuda_coop.LaunchConfig(grid=grid, block=block, cooperative=True)
    kernels = {name: module.get_function(f"repeat_{name}") for name in STEPS}
    ways = {
        name: seconds_for(partial(kernel, out, workspace, config=config))
        for name, kernel in kernels.items()
    }
    return {name: 1e6 * seconds / REPEATS for name, seconds in interleaved(ways, 5).items()}


def print_cost_of_ignoring_restrict(per_thread: int) -> None:
    n = 2**28
    before = gpuarray.to_gpu(np.random.default_rng(0).random(n, np.float32))
    after = gpuarray.empty_like(before)
    config = pycuda_coop.LaunchConfig(block=256, grid=n // (256 * per_thread))
    ways = {}
    for neighbour in ("", SYNCING):
        module = pycuda_coop.SourceModule(
            neighbour + SMOOTH, options=[f"-DPER_THREAD={per_thread}"]
        )
        launch = partial(module.get_function("smooth"), before, after, n, config=config)
        ways[neighbour] = seconds_for(launch)
    kept, ignored = interleaved(ways, 21).values()
    print(
        f"A stencil with {per_thread} of 2^28 floats for each thread: {1e6 * kept:.0f} us, and "
        f"{ignored / kept:.2f}x in a module that ignores __restrict__"
    )


def main() -> None:
    print_machine()
    print(f"{'grid':>6}{'block':>6}" + "".join(f"{name:>12}" for name in STEPS))
    module = pycuda_coop.SourceModule(SOURCE)
    for block in (128, 256, 512, 1024):
        largest = module.get_function("repeat_sum").get_max_cooperative_grid_size(block)
        for grid in (1, pycuda.autoinit.device.multiprocessor_count, largest):
            unit, *others = microseconds(module, grid, block).values()
            ratios = "".join(f"{time / unit:11.2f}x" for time in others)
            print(f"{grid:6}{block:6}{unit:9.2f} us{ratios}")
    for per_thread in (1, 4):
        print_cost_of_ignoring_restrict(per_thread)


if __name__ == "__main__":
    main()
