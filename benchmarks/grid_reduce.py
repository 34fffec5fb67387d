"""A float64 grid_reduce and grid_exclusive_scan, beside a bare grid.sync() of the same grid."""

from __future__ import annotations

import numpy as np
import pycuda.autoinit
from pycuda import gpuarray
from timing import interleaved, print_machine, seconds_for

import pycuda_coop

REPEATS = 2000
STEPS = {
    "sync": "cooperative_groups::this_grid().sync()",
    "reduce": "x += 1e-9 * pycuda_coop::grid_reduce(x, add, workspace)",
    "scan": "x += 1e-9 * pycuda_coop::grid_exclusive_scan(x, 0.0, add, workspace)",
}
SOURCE = "#include <pycuda_coop.cuh>\n" + "".join(
    f"""
__global__ void __launch_bounds__(1024, 2) repeat_{name}(double *out, void *workspace) {{
  [[maybe_unused]] const auto add = [](double a, double b) {{ return a + b; }};
  double x = *out + threadIdx.x;
  for (int i = 0; i < {REPEATS}; ++i) {step};
  if (x < 0) *out = x;
}}"""
    for name, step in STEPS.items()
)


def microseconds(module: pycuda_coop.SourceModule, grid: int, block: int) -> dict[str, float]:
    out, workspace = gpuarray.zeros(1, np.float64), pycuda_coop.grid_workspace(grid, np.float64)
    config = pycuda_coop.LaunchConfig(grid=grid, block=block, cooperative=True)
    kernels = {name: module.get_function(f"repeat_{name}") for name in STEPS}
    ways = {
        name: seconds_for(lambda k=k: k(out, workspace, config=config))
        for name, k in kernels.items()
    }
    return {name: 1e6 * seconds / REPEATS for name, seconds in interleaved(ways, 5).items()}


def main() -> None:
    print_machine()
    print(f"{'grid':>6}{'block':>6}{'sync':>10}{'reduce':>18}{'scan':>18}")
    module = pycuda_coop.SourceModule(SOURCE)
    for block in (128, 256, 512, 1024):
        largest = module.get_function("repeat_reduce").get_max_cooperative_grid_size(block)
        for grid in (pycuda.autoinit.device.multiprocessor_count, largest):
            times = microseconds(module, grid, block)
            cells = [
                f"{times[name]:9.2f} us {times[name] / times['sync']:4.2f}x"
                for name in ("reduce", "scan")
            ]
            print(f"{grid:6}{block:6}{times['sync']:7.2f} us{''.join(cells)}")


if __name__ == "__main__":
    main()
