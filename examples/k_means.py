"""k-means to convergence in one launch, beside a version with global atomics. See k_means.cu."""

import sys
import time
from pathlib import Path

import numpy as np
import pycuda.autoinit  # noqa: F401
from pycuda import gpuarray
from scipy.cluster.vq import kmeans2

import pycuda_coop

CLUSTERS, DIMENSIONS, TOLERANCE = 16, 8, 1e-3
COUNT = int(sys.argv[1]) if sys.argv[1:] else 500_000

rng = np.random.default_rng(0)
blobs = rng.normal(0, 1, (CLUSTERS, DIMENSIONS))
points = (blobs[np.arange(COUNT) % CLUSTERS] + rng.normal(0, 0.7, (COUNT, DIMENSIONS))).astype("f4")

module = pycuda_coop.SourceModule.from_file(Path(__file__).with_suffix(".cu"))
on_gpu, centres = gpuarray.to_gpu(points), gpuarray.empty((CLUSTERS, DIMENSIONS), np.float32)
iterations = gpuarray.empty(1, np.int32)
totals = gpuarray.empty((3, CLUSTERS, DIMENSIONS + 1), np.float32)

for name, more in (("k_means", []), ("with_atomics", [totals])):
    kernel, seconds = module.get_function(name), []
    for _ in range(5):
        totals.fill(0)
        start = time.perf_counter()
        kernel(on_gpu, COUNT, centres, TOLERANCE, iterations, *more, work=COUNT)
        pycuda_coop.wait()
        seconds.append(time.perf_counter() - start)
    count = int(iterations.get()[0])
    expected, _ = kmeans2(points.astype(float), points[:CLUSTERS], iter=count, minit="matrix")
    np.testing.assert_allclose(centres.get(), expected, atol=5 * TOLERANCE)
    print(f"{name:>12}: {count} iterations of {1e6 * np.median(seconds) / count:.1f} us: correct")
