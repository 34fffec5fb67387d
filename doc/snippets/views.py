"""The code of doc/views.rst."""

import numpy as np
import pycuda.autoinit  # noqa: F401
from pycuda import gpuarray

import pycuda_coop

SOURCE = """
#include <pycuda_coop/view.cuh>
using pycuda_coop::View;

__constant__ float weights[3];

__global__ void blur(View<const float, 2> image, View<float, 2> out) {
  const int y = blockIdx.x;
  for (int x = threadIdx.x; x < out.extent(1); x += blockDim.x) {
    out(y, x) = 0;
    for (int i = 0; i < 3; ++i) out(y, x) += weights[i] * image(y, x + i);
  }
}
"""
pixels = np.random.default_rng(0).random((100, 200), np.float32)
image, result = gpuarray.to_gpu(pixels), gpuarray.empty((98, 80), np.float32)

# [call]
module = pycuda_coop.SourceModule(SOURCE)
module.get_array("weights").set(np.float32([0.25, 0.5, 0.25]))
module.get_function("blur")(image[10:-10, ::2], out=result.T, block=128, grid=80)
# [end]

part = pixels[10:-10, ::2]
expected = 0.25 * part[:, :-2] + 0.5 * part[:, 1:-1] + 0.25 * part[:, 2:]
np.testing.assert_allclose(result.get().T, expected, rtol=1e-6)
print("correct")
