"""Many small systems in one call, beside jax.vmap, a block for each by hand, and streams.

Each takes 50 iterations of conjugate gradients in float64. The kernels are in batches.cu.
"""

from __future__ import annotations

import os
from collections.abc import Callable
from functools import partial
from pathlib import Path

os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"

import jax
import numpy as np
import pycuda.autoprimaryctx
from pycuda import driver, gpuarray
from timing import interleaved, print_machine, seconds_for

import pycuda_coop

CASES = ((1000, 1024), (500, 4096), (64, 65_536), (4, 1_048_576), (3000, 300), (40, 10_000))
ITERATIONS = 50

jax.config.update("jax_enable_x64", True)
module = pycuda_coop.SourceModule.from_file(Path(__file__).with_suffix(".cu"))
with_grid, by_hand = module.get_function("with_grid"), module.get_function("by_hand")
streams = [driver.Stream(1) for _ in range(32)]


@jax.jit
@jax.vmap
def with_jax(b: jax.Array) -> jax.Array:
    def product(x: jax.Array) -> jax.Array:
        padded = jax.numpy.pad(x, 1)
        return 2.01 * x - padded[:-2] - padded[2:]

    return jax.scipy.sparse.linalg.cg(product, b, tol=0, maxiter=ITERATIONS)[0]


def fastest(ways: list[Callable[[], object]]) -> Callable[[], object]:
    times = interleaved({way: seconds_for(way) for way in ways}, 1)
    return min(ways, key=times.__getitem__)


def compare(problems: int, n: int) -> None:
    b = np.random.default_rng(0).random((problems, n))
    vectors = [gpuarray.to_gpu(b) for _ in range(5)]
    rows = [[vector[problem] for vector in vectors] for problem in range(problems)]
    in_jax = jax.numpy.asarray(b)
    expected = np.asarray(with_jax(in_jax))

    def one_by_one(stream_count: int, **sizes: int) -> None:
        for problem, row in enumerate(rows):
            with_grid(n, *row, stream=streams[problem % stream_count], **sizes)

    def in_streams(count: int) -> Callable[[], None]:
        share = pycuda.autoprimaryctx.device.multiprocessor_count // count
        return partial(one_by_one, count, block=1024, grid=min(share, -(-n // 1024)))

    blocks = (128, 256, 512, 1024)
    ways = {
        "ours": partial(with_grid, n, *vectors, work=n, batch=problems),
        "by hand": fastest([partial(by_hand, n, *vectors, block=t, grid=problems) for t in blocks]),
        "in turn": partial(one_by_one, 1, work=n),
        "streams": fastest([in_streams(count) for count in (2, 4, 8, 16, 32)]),
    }
    for way in ways.values():
        vectors[1].fill(np.nan)
        driver.Context.synchronize()
        way()
        driver.Context.synchronize()
        np.testing.assert_allclose(vectors[1].get(), expected, rtol=1e-7)
    ways["JAX"] = lambda: with_jax(in_jax).block_until_ready()
    ours, *others = interleaved({name: seconds_for(way) for name, way in ways.items()}, 5).values()
    print(f"{problems:8}{n:9}{1e3 * ours:9.2f} ms" + "".join(f"{t / ours:9.2f}x" for t in others))


if __name__ == "__main__":
    print_machine()
    print(f"problems unknowns{'ours':>12}   by hand   in turn   streams       JAX")
    for case in CASES:
        compare(*case)
