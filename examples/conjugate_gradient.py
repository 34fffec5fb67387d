"""Solves A x = b by preconditioned conjugate gradients, in one cooperative launch.

A is symmetric positive definite. The kernels are in conjugate_gradient.cu. From Python:

    solver = Solver(matrix)
    result = solver.solve(b)  # Look at result.converged, then take result.x.
    results = solver.solve_all(right_hand_sides)  # All in one call.
"""

from __future__ import annotations

import argparse
import contextlib
import importlib
import os
import sys
import time
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import scipy.linalg
import scipy.sparse
from matrix_files import read_matrix, read_vectors, write_vectors

import pycuda_coop

TOLERANCE = 1e-8
SLICE_ROWS = 32


class Result(NamedTuple):
    x: np.ndarray
    iterations: int
    converged: bool
    seconds: float  # Of the whole call.


def poisson_matrix(side: int) -> Any:
    line = scipy.sparse.diags([-1.0, 2.0, -1.0], [-1, 0, 1], shape=(side, side))
    return scipy.sparse.csr_matrix(scipy.sparse.kronsum(line, line, format="csr"))


def as_float64(array: Any, name: str) -> Any:
    if array.dtype.kind not in "biuf":
        raise ValueError(f"{name} is of type {array.dtype}, and must be real")
    array = array.astype(np.float64)
    if not np.isfinite(array.tocoo().data if scipy.sparse.issparse(array) else array).all():
        raise ValueError(f"{name} has infinite or NaN entries")
    return array


def checked_matrix(matrix: Any) -> Any:
    """A dense or sparse matrix in float64 and CSR, unless conjugate gradients cannot solve it."""
    matrix = as_float64(
        matrix if scipy.sparse.issparse(matrix) else np.asarray(matrix), "the matrix"
    )
    if matrix.ndim != 2 or not 0 < matrix.shape[0] == matrix.shape[1]:
        raise ValueError(f"the matrix is {' x '.join(map(str, matrix.shape))}, and must be square")
    if matrix.size < matrix.shape[0] or (matrix.diagonal() <= 0).any():
        raise ValueError("the matrix is not positive definite: its diagonal is not all positive")
    matrix = scipy.sparse.csr_matrix(matrix)
    # Beside the diagonal of its own row and column, so that a large entry hides no small one.
    scaling = scipy.sparse.diags(matrix.diagonal() ** -0.5)
    if abs(scaling @ (matrix - matrix.T) @ scaling).max() > 1e-6:
        raise ValueError("the matrix is not symmetric, which conjugate gradients need")
    return matrix


def in_slices(matrix: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A CSR matrix in the layout of the kernel's System. Short rows are padded with zeros."""
    lengths = np.diff(matrix.indptr)
    widths = np.maximum.reduceat(lengths, np.arange(0, len(lengths), SLICE_ROWS))
    starts = np.concatenate([[0], np.cumsum(widths, dtype=np.int64) * SLICE_ROWS])
    rows = np.arange(len(lengths))
    row_starts = starts[rows // SLICE_ROWS] + rows % SLICE_ROWS
    first_places = row_starts - matrix.indptr[:-1].astype(np.int64) * SLICE_ROWS
    places = np.repeat(first_places, lengths) + np.arange(matrix.nnz) * SLICE_ROWS
    columns, entries = np.zeros(starts[-1] + 1, np.int32), np.zeros(starts[-1] + 1)
    columns[places], entries[places] = matrix.indices, matrix.data
    return starts, columns, entries


class Solver:
    """Compiles the kernels and puts a matrix on the GPU, once for any number of solves."""

    def __init__(self, matrix: Any) -> None:
        from pycuda import driver, gpuarray  # Not at the top: with no driver, these fail.

        matrix = checked_matrix(matrix)
        self.rows = matrix.shape[0]
        self.driver = driver
        self.module = pycuda_coop.SourceModule.from_file(Path(__file__).with_suffix(".cu"))
        self.kernel = self.module.get_function("solve")

        diagonal = matrix.diagonal()
        self.scale = diagonal**-0.5
        scaling = scipy.sparse.diags(self.scale)
        off_diagonal = (scaling @ (matrix - scipy.sparse.diags(diagonal)) @ scaling).tocsr()
        off_diagonal.sort_indices()
        weights = diagonal / diagonal.max()  # Only ratios of residuals count.
        self.constants = [gpuarray.to_gpu(part) for part in (*in_slices(off_diagonal), weights)]
        self.allocate(1)

    def allocate(self, count: int) -> None:
        """Makes room for this many right-hand sides."""
        from pycuda import gpuarray

        self.vectors = [gpuarray.empty((count, self.rows), np.float64) for _ in range(5)]
        self.x, self.r, q, self.p, self.spare_p = self.vectors
        self.system = (*self.constants, self.x, self.r, q, self.rows)
        self.outcomes = gpuarray.to_gpu(np.zeros((count, 2), np.int64))

    def start(self, right_hand_sides: Iterable[Any]) -> float:
        """Uploads them and returns the time."""
        checked = [as_float64(np.asarray(b), "the right-hand side") for b in right_hand_sides]
        for b in checked:
            if b.shape != (self.rows,):
                raise ValueError(f"the right-hand side has the shape {b.shape}, not ({self.rows},)")
        if not checked:
            raise ValueError("there is no right-hand side")
        if len(checked) != len(self.x):
            self.allocate(len(checked))
        scaled = self.scale * np.stack(checked)
        # Each is brought near 1, so that its squares neither overflow nor vanish.
        self.exponents = np.frexp(abs(scaled).max(axis=1, keepdims=True))[1]
        for vector in self.vectors:
            self.driver.memset_d8(vector.gpudata, 0, vector.nbytes)
        self.r.set(np.ldexp(scaled, -self.exponents))
        self.driver.Context.synchronize()
        return time.perf_counter()

    def solutions(self) -> np.ndarray:
        return self.scale * np.ldexp(self.x.get(), self.exponents)

    def solve_all(
        self,
        right_hand_sides: Iterable[Any],
        tolerance: float = TOLERANCE,
        max_iterations: int | None = None,
    ) -> list[Result]:
        """In one call, each b iterates until its own |b - A x| <= tolerance |b|."""
        max_iterations = 10 * self.rows if max_iterations is None else max_iterations
        start = self.start(right_hand_sides)
        self.kernel(
            self.system, self.p, self.spare_p, tolerance, max_iterations, self.outcomes,
            work=self.rows, batch=len(self.x),
        )  # fmt: skip
        pycuda_coop.wait()
        outcomes = self.outcomes.get().tolist()
        seconds = time.perf_counter() - start
        return [
            Result(x, iterations, bool(converged), seconds)
            for x, (iterations, converged) in zip(self.solutions(), outcomes, strict=True)
        ]

    def solve(
        self, b: Any, tolerance: float = TOLERANCE, max_iterations: int | None = None
    ) -> Result:
        return self.solve_all([b], tolerance, max_iterations)[0]

    def launch_per_step(self, b: Any, tolerance: float, max_iterations: int) -> Result:
        """The same steps with the loop on the host, for comparison."""
        from pycuda import gpuarray

        direction, residual, final = (
            self.module.get_function(f"{name}_step") for name in ("direction", "residual", "final")
        )
        blocks = min(-(-self.rows // 1024), self.driver.Context.get_device().multiprocessor_count)
        config = pycuda_coop.LaunchConfig(block=1024, grid=blocks)
        block_sums = gpuarray.empty((blocks, 2), np.float64)

        def sums_of(kernel: Any, *arguments: object) -> np.ndarray:
            kernel(self.system, *arguments, block_sums, config=config)
            return block_sums.get().sum(axis=0)

        start = self.start([b])
        scaled, unscaled = sums_of(residual, 0)
        goal = tolerance**2 * unscaled
        p, old_p = self.p, self.spare_p
        alpha = beta = iterations = 0
        while unscaled > goal and iterations < max_iterations:
            p, old_p = old_p, p
            alpha = scaled / sums_of(direction, old_p, p, alpha, beta)[0]
            previous = scaled
            scaled, unscaled = sums_of(residual, alpha)
            beta = scaled / previous
            iterations += 1
        final(self.system, p, alpha, config=config)
        self.driver.Context.synchronize()
        seconds = time.perf_counter() - start
        return Result(self.solutions()[0], iterations, bool(unscaled <= goal), seconds)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    add = parser.add_argument
    add("matrix", nargs="?", type=Path, help="a Matrix Market file; default: a 2-D Poisson matrix")
    add("--rhs", type=Path, help="a b in each column, as .mtx, .npy or text; default: A @ ones")
    add("--output", type=Path, help="gets an x in each column, as .mtx, .npy or text")
    add("--side", type=int, default=300, help="of the Poisson matrix's square")
    add("--tolerance", type=float, default=TOLERANCE, help="for |b - A x| / |b|; default: 1e-8")
    add("--max-iterations", type=int, help="default: ten times the rows")
    options = parser.parse_args()
    if options.side < 2:
        parser.error("--side must be at least 2")
    if not 0 < options.tolerance < 1:
        parser.error("--tolerance must be between 0 and 1")
    if not 0 <= (options.max_iterations or 0) < 2**63:
        parser.error("--max-iterations must be from 0 to 2**63 - 1")
    return options


@contextlib.contextmanager
def exiting_on_errors_of(path: Path | None) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, ArithmeticError, EOFError, MemoryError, zlib.error) as error:
        sys.exit(f"{path}: {getattr(error, 'strerror', None) or ' '.join(str(error).split())}")


def read_problem(options: argparse.Namespace) -> tuple[Any, np.ndarray]:
    """Exits with one line if an input cannot be read, or the output cannot be written."""
    with exiting_on_errors_of(options.matrix):
        matrix = read_matrix(options.matrix) if options.matrix else poisson_matrix(options.side)
        matrix = checked_matrix(matrix)
        b = matrix @ np.ones(matrix.shape[0])
        if not b.any():
            raise ValueError("the matrix is singular: each of its rows sums to zero")
    with exiting_on_errors_of(options.rhs or options.matrix):
        b = as_float64(read_vectors(options.rhs) if options.rhs else b, "the right-hand side")
        if b.ndim > 2 or b.shape[:1] != matrix.shape[:1] or not b.size:
            raise ValueError(f"its shape is {b.shape}, and the matrix has {matrix.shape[0]} rows")
    if output := options.output:
        with exiting_on_errors_of(output):
            inputs = filter(None, (options.matrix, options.rhs))
            if output.exists() and any(map(output.samefile, inputs)):
                raise ValueError("it is an input, which would be overwritten")
            if (
                output.is_dir()
                or not output.parent.is_dir()
                or not os.access(output.parent, os.W_OK)
            ):
                raise ValueError("no file can be written there")
    print(f"{options.matrix or '2-D Poisson matrix'}: {len(b)} rows, {matrix.nnz} nonzeros")
    return matrix, b


def report(name: str, result: Result, matrix: Any, b: np.ndarray, tolerance: float) -> None:
    error = scipy.linalg.norm(b - matrix @ result.x, check_finite=False)
    residual = error / (scipy.linalg.norm(b) or 1)
    outcome = f"{result.iterations} iterations, residual {residual:.2e}"
    if not result.converged:
        sys.exit(f"{name} did not converge: {outcome}")
    if not residual <= 2 * tolerance:  # The solver's own residual drifts from the true one.
        sys.exit(f"{name} did not converge: {outcome}. Rounding may need a larger --tolerance.")
    print(f"{name:>15}: {outcome}, {1000 * result.seconds:.2f} ms")


def main() -> None:
    options = parse_options()
    matrix, b = read_problem(options)
    if not pycuda_coop.is_available():
        sys.exit("no GPU with cooperative launch was found: `python -m pycuda_coop` says why")
    importlib.import_module("pycuda.autoinit")

    solver = Solver(matrix)
    columns = b.reshape(len(b), -1).T
    max_iterations = 10 * len(b) if options.max_iterations is None else options.max_iterations
    tolerance = options.tolerance
    solver.solve(columns[0], tolerance, 1)  # The first launch also loads the kernel.
    results = solver.solve_all(columns, tolerance, max_iterations)
    for number, (column, result) in enumerate(zip(columns, results, strict=True), 1):
        report(
            f"column {number}" if options.rhs else "one launch", result, matrix, column, tolerance
        )
    if not options.rhs:
        solver.launch_per_step(b, tolerance, 1)
        result = solver.launch_per_step(b, tolerance, max_iterations)
        report("launch per step", result, matrix, b, tolerance)
    if options.output:
        with exiting_on_errors_of(options.output):
            write_vectors(
                options.output, np.transpose([each.x for each in results]).reshape(b.shape)
            )


if __name__ == "__main__":
    main()
