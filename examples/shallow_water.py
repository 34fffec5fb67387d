"""Shallow water on a periodic square, in one launch. The GPU chooses each time step.

It shows a progress bar, and Ctrl-C stops it. The argument, if any, is the time to simulate.
"""

from __future__ import annotations

import sys

import numpy as np
import pycuda.autoinit  # noqa: F401
from pycuda import gpuarray

import pycuda_coop

SOURCE = """
#include <pycuda_coop/grid.cuh>
#include <pycuda_coop/view.cuh>

struct Params { float dx, gravity, courant; double end_time; };
struct Cell { float h, hu, hv; };  // Depth, and the two discharges.
using Field = pycuda_coop::View<Cell, 2>;

__device__ float wave_speed(Cell c, float gravity) {
  return fmaxf(fabsf(c.hu), fabsf(c.hv)) / c.h + sqrtf(gravity * c.h);
}

// The Lax-Friedrichs scheme. The result is in `cells` after an even number of steps.
__global__ void simulate(pycuda_coop::Grid grid, Params p, Field cells, Field next, int *steps) {
  const int rows = cells.extent(0), columns = cells.extent(1);
  float speed = 0;
  for (auto [y, x] : grid.indices(cells)) speed = fmaxf(speed, wave_speed(cells(y, x), p.gravity));

  int step = 0;
  for (double time = 0; time < p.end_time; ++step) {
    // This is also the barrier between steps.
    const double dt = fmin(double(p.courant * p.dx / grid.max(speed)), p.end_time - time);
    const float k = dt / (2 * p.dx), g = p.gravity / 2;
    speed = 0;
    for (auto [y, x] : grid.indices(cells)) {
      const Cell w = cells(y, (x + columns - 1) % columns), e = cells(y, (x + 1) % columns);
      const Cell s = cells((y + rows - 1) % rows, x), n = cells((y + 1) % rows, x);
      const auto push = [&](Cell c, float q) { return q * q / c.h + g * c.h * c.h; };
      const auto shear = [](Cell c) { return c.hu * c.hv / c.h; };
      const float fx = push(e, e.hu) - push(w, w.hu), fy = push(n, n.hv) - push(s, s.hv);
      next(y, x) = {
          (w.h + e.h + s.h + n.h) / 4 - k * (e.hu - w.hu + n.hv - s.hv),
          (w.hu + e.hu + s.hu + n.hu) / 4 - k * (fx + shear(n) - shear(s)),
          (w.hv + e.hv + s.hv + n.hv) / 4 - k * (fy + shear(e) - shear(w))};
      speed = fmaxf(speed, wave_speed(next(y, x), p.gravity));
    }
    const Field done = cells;
    cells = next, next = done, time += dt;
    grid.report(llrint(1000 * time / p.end_time), 1000);
  }
  if (grid.rank() == 0) *steps = step;
}
"""
simulate = pycuda_coop.SourceModule(SOURCE).get_function("simulate")


def drop(n: int, end_time: float) -> tuple[dict[str, float], np.ndarray]:
    x = (np.arange(n) + 0.5) / n - 0.5
    cells = np.zeros((n, n, 3), np.float32)
    cells[..., 0] = 1 + np.exp(-100 * (x[:, None] ** 2 + 2 * x**2))
    return {"dx": 1 / n, "gravity": 9.81, "courant": 0.4, "end_time": end_time}, cells


def on_gpu(params: dict[str, float], cells: np.ndarray, progress: bool) -> tuple[np.ndarray, int]:
    fields, steps = [gpuarray.to_gpu(cells) for _ in range(2)], gpuarray.empty(1, np.int32)
    simulate(params, *fields, steps)
    pycuda_coop.wait(progress=progress)
    count = int(steps.get()[0])
    return fields[count % 2].get(), count


def on_host(params: dict[str, float], cells: np.ndarray) -> np.ndarray:
    q, g, left = np.moveaxis(cells, -1, 0).astype(float), params["gravity"], params["end_time"]
    while left > 0:
        h, hu, hv = q
        speed = np.max(np.maximum(abs(hu), abs(hv)) / h + np.sqrt(g * h))
        dt = min(params["courant"] * params["dx"] / speed, left)
        along_x = np.array([hu, hu**2 / h + g * h**2 / 2, hu * hv / h])
        along_y = np.array([hv, hu * hv / h, hv**2 / h + g * h**2 / 2])
        q = sum(
            np.roll(q / 4 + side * dt / (2 * params["dx"]) * flux, side, axis)
            for axis, flux in ((2, along_x), (1, along_y))
            for side in (-1, 1)
        )
        left -= dt
    return np.moveaxis(q, 0, -1)


small = drop(64, 0.05)
np.testing.assert_allclose(on_gpu(*small, progress=False)[0], on_host(*small), atol=1e-4)
print("A small run matched NumPy: correct")

params, initial = drop(1024, float(sys.argv[1]) if sys.argv[1:] else 30)
try:
    final, steps = on_gpu(params, initial, progress=True)
except KeyboardInterrupt as interrupt:
    sys.exit(f"Interrupted. {interrupt}")
change = final[..., 0].mean(dtype=float) / initial[..., 0].mean(dtype=float) - 1
print(f"{steps} steps. The volume of water changed by {change:.1e}")
