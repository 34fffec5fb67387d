"""An iteration of the example's conjugate gradient, on 2-D Poisson matrices.

Its rivals are its own steps as kernels in a while_ graph, and CuPy's cg.
"""

from __future__ import annotations

import sys
import time
from collections.abc import Callable
from pathlib import Path

import cupy
import cupyx.scipy.sparse.linalg
import numpy as np
import pycuda.autoprimaryctx  # noqa: F401
from pycuda import driver, gpuarray
from timing import interleaved, print_machine, seconds_for

import pycuda_coop

sys.path.append(str(Path(__file__).resolve().parent.parent / "examples"))
from conjugate_gradient import Solver, poisson_matrix

ITERATIONS = 150
# Per row: x, r and q are each read and written, r is read once more, and the old p, the new p and
# the diagonal make one pass each.
VECTOR_PASSES = 10


def copy_bandwidth() -> float:
    size = 1 << 30
    source, target = driver.mem_alloc(size), driver.mem_alloc(size)
    copies = seconds_for(lambda: [driver.memcpy_dtod(target, source, size) for _ in range(10)])
    return 20 * size / interleaved({"copy": copies}, 3)["copy"]


def in_a_graph(solver: Solver, b: np.ndarray, block: int) -> Callable[[], float]:
    """Returns a function that solves the system, and gives the seconds that it took."""
    module = pycuda_coop.SourceModule.from_file(Path(__file__).with_name("solver_steps.cu"))
    state = gpuarray.to_gpu(np.zeros(1, module.get_dtype("State")))
    goes_on = gpuarray.empty(1, np.int32)
    largest = module.get_function("next_direction").get_max_cooperative_grid_size(block)
    grid = min(-(-solver.x.size // block), largest)
    block_sums = gpuarray.empty((grid, 2), np.float64)
    operands = (solver.system, solver.p, solver.spare_p, block_sums, state, goes_on)

    def step(name: str, *arguments: object) -> None:
        module.get_function(name)(*operands, *arguments, block=block, grid=grid)

    with pycuda_coop.capture() as graph:
        step("first_residual", 0.0)
        with graph.while_(goes_on, ITERATIONS):
            step("next_direction")
            step("next_residual")
        step("finish")

    def solve() -> float:
        start = solver.start([b])
        graph.launch()
        pycuda_coop.wait()
        iterations = state.get()["iterations"]
        seconds = time.perf_counter() - start
        assert iterations == ITERATIONS
        return seconds

    return solve


def compare(side: int, bandwidth: float) -> None:
    matrix = poisson_matrix(side)
    b = matrix @ np.ones(side**2)
    solver = Solver(matrix)
    cupy_matrix, cupy_b = cupyx.scipy.sparse.csr_matrix(matrix), cupy.asarray(b)
    inverse_diagonal = cupy.asarray(1 / matrix.diagonal())
    # A plain product is CuPy's cheapest form of the diagonal preconditioner.
    preconditioner = cupyx.scipy.sparse.linalg.LinearOperator(
        matrix.shape, lambda r: inverse_diagonal * r, dtype=float
    )

    def with_cupy() -> cupy.ndarray:
        return cupyx.scipy.sparse.linalg.cg(
            cupy_matrix, cupy_b, rtol=0, maxiter=ITERATIONS, M=preconditioner
        )[0]

    ours = solver.solve(b, 0, ITERATIONS)
    assert ours.iterations == ITERATIONS
    np.testing.assert_allclose(ours.x, with_cupy().get(), atol=1e-8)
    graphs = {block: in_a_graph(solver, b, block) for block in (256, 512, 1024)}
    block_times = interleaved(graphs, 3)
    graph = graphs[min(block_times, key=block_times.__getitem__)]
    graph()
    np.testing.assert_allclose(ours.x, solver.solutions()[0], atol=1e-8)

    ways = {
        "graph": graph,
        "ours": lambda: solver.solve(b, 0, ITERATIONS).seconds,
        "cupy": seconds_for(with_cupy),
    }
    times = {name: seconds / ITERATIONS for name, seconds in interleaved(ways, 9).items()}
    moved = sum(array.nbytes for array in solver.constants[:3]) + VECTOR_PASSES * b.nbytes
    rivals = [
        f"{1e6 * times[n]:>9.1f} us{times[n] / times['ours']:>7.2f}x" for n in ("graph", "cupy")
    ]
    share = moved / times["ours"] / bandwidth
    print(f"{side**2:>9}{1e6 * times['ours']:>11.1f} us{''.join(rivals)}{share:>20.0%}")


if __name__ == "__main__":
    print_machine()
    bandwidth = copy_bandwidth()
    print(f"Copy bandwidth: {bandwidth / 1e12:.2f} TB/s, read plus written")
    print(
        f"{'rows':>9}{'one launch':>14}{'while_ graph':>20}{'CuPy':>20}{'share of bandwidth':>20}"
    )
    for side in (100, 1000, 3000):
        compare(side, bandwidth)
