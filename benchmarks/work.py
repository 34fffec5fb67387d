"""The sizes that work= chooses for three examples, beside the best of a sweep."""

from __future__ import annotations

import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pycuda.autoinit
import scipy.sparse
from pycuda import driver, gpuarray
from timing import interleaved, print_machine

import pycuda_coop

EXAMPLES = Path(__file__).resolve().parent.parent / "examples"
sys.path.append(str(EXAMPLES))
from conjugate_gradient import Solver, poisson_matrix  # noqa: E402

SIZES = (100, 1000, 3000, 10_000, 100_000, 300_000, 10**6, 10**7)


class Problem(NamedTuple):
    name: str
    size: int
    kernel: Any
    arguments: tuple[Any, ...]
    reset: Callable[[], object]
    iterations: Callable[[], int] = lambda: 1  # Where rounding changes their number.


def kernel_of(example: str, name: str) -> Any:
    return pycuda_coop.SourceModule.from_file(EXAMPLES / f"{example}.cu").get_function(name)


def solver_problem(size: int) -> Problem:
    solver = Solver(poisson_matrix(round(size**0.5)))
    solver.start([np.random.default_rng(0).random(solver.rows)])
    b = solver.r.copy()
    arguments = (solver.system, solver.p, solver.spare_p, 0.0, 30, solver.outcomes)
    return Problem("solver", solver.rows, solver.kernel, arguments, partial(solver.r.set, b))


def search_problem(size: int) -> Problem:
    ends = np.random.default_rng(0).integers(size, size=(2, 3 * size), dtype=np.int32)
    ends[0, :10] = 0  # So that the search gets away from its start.
    graph = scipy.sparse.csr_matrix((np.ones(3 * size, bool), tuple(ends)), shape=(size, size))
    edges = (gpuarray.to_gpu(each.astype(np.int32)) for each in (graph.indptr, graph.indices))
    parent, *others = (gpuarray.empty(size, np.int32) for _ in range(4))
    kernel = kernel_of("breadth_first_search", "search")
    return Problem("search", size, kernel, (*edges, 0, parent, *others), partial(parent.fill, -1))


def k_means_problem(size: int) -> Problem:
    rng = np.random.default_rng(0)
    blobs = rng.standard_normal((16, 8), np.float32)
    points = blobs[np.arange(size) % 16] + 0.7 * rng.standard_normal((size, 8), np.float32)
    centres, count = gpuarray.empty((16, 8), np.float32), gpuarray.empty((), np.int32)
    arguments = (gpuarray.to_gpu(points), size, centres, 1e-3, count)
    kernel = kernel_of("k_means", "k_means")
    return Problem("k-means", size, kernel, arguments, lambda: None, lambda: int(count.get()))


def problems() -> Iterator[Problem]:
    for make in (solver_problem, search_problem, k_means_problem):
        yield from map(make, SIZES)


def sweep(problem: Problem) -> Iterator[tuple[int, int]]:
    """Each block and grid."""
    per_wave = pycuda.autoinit.device.multiprocessor_count
    largest = problem.kernel.max_threads_per_block
    for block in {min(block, largest) for block in (128, 256, 512, 1024)}:
        most = min(problem.kernel.get_max_cooperative_grid_size(block), -(-problem.size // block))
        grids = {min(grid, most) for grid in (1, 4, 16, 64, per_wave, 2 * per_wave, most)}
        yield from ((block, grid) for grid in grids if 100 * grid * block > problem.size)


def compare(problem: Problem) -> None:
    def seconds(**sizes: int) -> float:
        problem.reset()
        driver.Context.synchronize()
        start = time.perf_counter()
        problem.kernel(*problem.arguments, **sizes)
        driver.Context.synchronize()
        return (time.perf_counter() - start) / problem.iterations()

    ways = {
        (block, grid): partial(seconds, block=block, grid=grid) for block, grid in sweep(problem)
    }
    times = interleaved(ways, 3)
    best = min(times, key=times.__getitem__)
    # Timed again, since the least of many noisy times is too low.
    chosen, swept = interleaved({0: partial(seconds, work=problem.size), 1: ways[best]}, 9).values()
    print(
        f"{problem.name:8}{problem.size:9}{1e6 * chosen:11.1f} us{chosen / swept:7.2f}x "
        f"the best, which is {best[1]} blocks of {best[0]}"
    )


if __name__ == "__main__":
    print_machine()
    for each in problems():
        compare(each)
