"""Breadth-first search in one launch. The kernel is in breadth_first_search.cu."""

import sys
from pathlib import Path

import numpy as np
import pycuda.autoinit  # noqa: F401
import scipy.sparse
from pycuda import gpuarray
from scipy.sparse.csgraph import shortest_path

import pycuda_coop

VERTICES, START = int(sys.argv[1]) if sys.argv[1:] else 500_000, 1

ends = np.random.default_rng(0).integers(VERTICES, size=(2, 3 * VERTICES))
graph = scipy.sparse.csr_matrix((np.ones(3 * VERTICES), tuple(ends)), shape=(VERTICES, VERTICES))

search = pycuda_coop.SourceModule.from_file(Path(__file__).with_suffix(".cu")).get_function(
    "search"
)
first_edge, neighbour = (gpuarray.to_gpu(a.astype(np.int32)) for a in (graph.indptr, graph.indices))
parent, distance, *frontiers = (gpuarray.to_gpu(np.full(VERTICES, -1, np.int32)) for _ in range(4))
search(first_edge, neighbour, START, parent, distance, *frontiers, work=VERTICES)
pycuda_coop.wait()

found = distance.get()
expected = shortest_path(graph, unweighted=True, indices=START)
np.testing.assert_array_equal(found, np.where(np.isinf(expected), -1, expected))
print(f"Reached {np.sum(found >= 0)} of {VERTICES} vertices in {found.max()} levels: correct")
