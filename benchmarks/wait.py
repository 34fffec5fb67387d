"""What a Grid costs the host: its launch, and wait() beside Context.synchronize()."""

from __future__ import annotations

import time
from collections.abc import Callable
from functools import partial

import numpy as np
import pycuda.autoinit
from pycuda import driver, gpuarray
from timing import interleaved, print_machine, seconds_for

import pycuda_coop

BATCH = 200
GRAPHS = 3000
module = pycuda_coop.SourceModule("""
#include <cooperative_groups.h>
#include <pycuda_coop/grid.cuh>
__device__ long now() { long t; asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(t)); return t; }
__global__ void run_for(pycuda_coop::Grid grid, long nanoseconds) {
  for (const long start = now(); now() - start < nanoseconds;) {}
  grid.sync();
}
__global__ void with_grid(pycuda_coop::Grid grid, float *x, float *y, int n, float a) {
  if (n < 0) grid.sync();
}
__global__ void with_groups(float *x, float *y, int n, float a) {
  if (n < 0) cooperative_groups::this_grid().sync();
}""")
run_for, with_grid, with_groups = map(module.get_function, ("run_for", "with_grid", "with_groups"))
x, y = (gpuarray.zeros(256, np.float32) for _ in range(2))
WAITS = (pycuda.autoinit.context.synchronize, pycuda_coop.wait)


def launch_batch(kernel: Callable[..., None], stream: driver.Stream | None) -> None:
    for _ in range(BATCH):
        kernel(x, y, 1, 2.0, block=32, grid=1, cooperative=True, stream=stream)


def run_and_wait(microseconds: int, wait: Callable[[], object], count: int = 1) -> None:
    for _ in range(count):
        run_for(1000 * microseconds, block=32, grid=1)
        wait()


def compare_waits(microseconds: int, count: int, rounds: int) -> tuple[float, float]:
    actions = {wait: partial(run_and_wait, microseconds, wait, count) for wait in WAITS}
    ways = {wait: seconds_for(action, wait=False) for wait, action in actions.items()}
    spinning, waiting = interleaved(ways, rounds).values()
    return spinning / count, waiting / count


def print_short_launches(situation: str) -> None:
    print(situation)
    for place, stream in (("the default stream", None), ("another stream", driver.Stream(1))):
        ways = {
            kernel: seconds_for(partial(launch_batch, kernel, stream), wait=False)
            for kernel in (with_groups, with_grid)
        }
        groups, grid = (1e6 * each / BATCH for each in interleaved(ways, 101).values())
        print(f"  A Grid launch in {place}: {grid:.2f} us, {grid / groups:.2f}x a cooperative one")
    spinning, waiting = compare_waits(0, BATCH, 31)
    print(f"  A launch and wait(): {1e6 * waiting:.1f} us, {waiting / spinning:.2f}x synchronize()")


def print_long_waits() -> None:
    rounds = 9
    for microseconds in (100, 400, 1000, 10_000, 200_000):
        spinning, waiting = compare_waits(microseconds, 1, rounds)
        start = time.process_time()
        run_and_wait(microseconds, pycuda_coop.wait, rounds)
        used = (time.process_time() - start) / rounds
        print(
            f"A kernel of {microseconds / 1000:5} ms: {1e3 * (waiting - spinning):.3f} ms later "
            f"({waiting / spinning:.3f}x), with {used / waiting:.1%} of a core"
        )


def launched_graph() -> pycuda_coop.Graph:
    with pycuda_coop.capture() as graph:
        run_for(0, block=32, grid=4)
    graph.launch()
    return graph


print_machine()
print_long_waits()
print_short_launches("With no graph:")
graphs = [launched_graph() for _ in range(GRAPHS)]
print_short_launches(f"With {GRAPHS} Grid graphs alive:")
graphs.clear()
print_short_launches("After they are dropped:")
