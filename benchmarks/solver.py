"""An iteration of the example's conjugate gradient beside CuPy's, on 2-D Poisson matrices."""

from __future__ import annotations

import sys
from pathlib import Path

import cupy
import cupyx.scipy.sparse.linalg
import numpy as np
import pycuda.autoprimaryctx  # noqa: F401
from pycuda import driver
from timing import interleaved, print_machine, seconds_for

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


def compare(side: int, bandwidth: float) -> None:
    matrix = poisson_matrix(side)
    b = matrix @ np.ones(side**2)
    solver = Solver(matrix, b)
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

    ours = solver.in_one_launch(0, ITERATIONS)
    assert ours.iterations == ITERATIONS
    np.testing.assert_allclose(ours.x, with_cupy().get(), atol=1e-8)

    ways = {
        "ours": lambda: solver.in_one_launch(0, ITERATIONS).seconds,
        "cupy": seconds_for(with_cupy),
    }
    times = {name: seconds / ITERATIONS for name, seconds in interleaved(ways, 5).items()}
    moved = sum(array.nbytes for array in solver.constants[:3]) + VECTOR_PASSES * b.nbytes
    print(
        f"{side**2:>9}{1e6 * times['ours']:>11.1f} us{1e6 * times['cupy']:>9.1f} us"
        f"{times['cupy'] / times['ours']:>9.2f}x{moved / times['ours'] / bandwidth:>19.0%}"
    )


if __name__ == "__main__":
    print_machine()
    bandwidth = copy_bandwidth()
    print(f"Copy bandwidth: {bandwidth / 1e12:.2f} TB/s, read plus written")
    print(f"{'rows':>9}{'one launch':>14}{'CuPy':>12}{'speed-up':>10}{'share of bandwidth':>20}")
    for side in (100, 1000, 3000):
        compare(side, bandwidth)
