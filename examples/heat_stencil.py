"""A 2-D heat stencil that keeps its tile on chip between steps, beside launches and a graph."""

from __future__ import annotations

import argparse
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pycuda.autoinit
from mako.template import Template
from pycuda import gpuarray

import pycuda_coop

RATE = 0.2
TEMPLATE = Template(Path(__file__).with_suffix(".cu.mako").read_text())
HALO = 4
# The side of the field, the tile's width and height, and cells per thread.
SHAPES = [(256, 32, 16, 3), (1024, 64, 128, 17), (2048, 128, 256, 44)]


def on_host(field: np.ndarray, steps: int) -> np.ndarray:
    """All steps at once: on a periodic field, each step scales every Fourier mode."""
    waves = 2 * np.cos(2 * np.pi * np.fft.fftfreq(len(field))) - 2
    per_step = 1 + RATE * (waves[:, None] + waves[None, :])
    return np.fft.ifft2(np.fft.fft2(field.astype(np.float64)) * per_step**steps).real


def compiled(kernel: str, constants: dict[str, float]) -> Any:
    source = TEMPLATE.render(kernel=kernel, halo=HALO, **constants)
    return pycuda_coop.SourceModule(source).get_function(kernel)


def compare(steps: int, n: int, width: int, height: int, strip: int) -> None:
    constants = {"n": n, "width": width, "height": height, "strip": strip, "rate": RATE}
    one_step, all_steps = (compiled(name, constants) for name in ("one_step", "all_steps"))
    tiles = (n // width, n // height)
    columns, rows = width + 2 * HALO, height + 2 * HALO
    block, shared = (columns, rows // strip), 4 * columns * (rows + 2)
    fits = shared <= pycuda.autoinit.device.max_shared_memory_per_block_optin
    if not fits or np.prod(tiles) > all_steps.get_max_cooperative_grid_size(block, shared=shared):
        print(f"{n:>6} does not fit on this chip")
        return

    initial = np.random.default_rng(n).random((n, n), np.float32)
    expected = on_host(initial, steps)
    field, spare = gpuarray.to_gpu(initial), gpuarray.to_gpu(initial)
    edges = gpuarray.empty((2, n, n), np.float32)
    step_config = pycuda_coop.LaunchConfig(block=(128, 4), grid=(n // 128, n // 4))

    def in_one_launch() -> None:
        all_steps(field, edges, steps, block=block, grid=tiles, shared=shared)

    def launch_per_step() -> None:
        for _ in range(steps // 2):
            one_step(field, spare, config=step_config)
            one_step(spare, field, config=step_config)

    with pycuda_coop.capture() as graph:
        launch_per_step()

    def microseconds_per_step(run: Callable[[], None]) -> float:
        field.set(initial)
        pycuda.autoinit.context.synchronize()
        start = time.perf_counter()
        run()
        pycuda_coop.wait()
        seconds = time.perf_counter() - start
        np.testing.assert_allclose(field.get(), expected, atol=1e-5)
        return 1e6 * seconds / steps

    ways = (in_one_launch, launch_per_step, graph.launch)
    times = [np.median([microseconds_per_step(way) for _ in range(5)]) for way in ways]
    print(f"{n:>6}" + "".join(f"{microseconds:>17.2f}" for microseconds in times))


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--steps", type=int, default=1000)
parser.add_argument("--side", type=int, choices=[shape[0] for shape in SHAPES])
options = parser.parse_args()
if options.steps < 2 or options.steps % 2:
    parser.error("--steps must be positive and even, since two fields take turns")

print(f"Microseconds per step on {pycuda.autoinit.device.name()}")
print(f"{'side':>6}{'one launch':>17}{'launch per step':>17}{'graph':>17}")
for shape in SHAPES:
    if options.side in (None, shape[0]):
        compare(options.steps, *shape)
print("Every run matched NumPy: correct")
