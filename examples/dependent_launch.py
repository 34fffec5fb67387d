"""A pipeline in which each kernel does its own set-up while the one before it is still running.

Needs compute capability 9.0.
"""

import numpy as np
import pycuda.autoinit  # noqa: F401
from pycuda import driver, gpuarray

import pycuda_coop

stage = pycuda_coop.SourceModule("""
__global__ void stage(const unsigned *from, unsigned *to, int n, int rounds) {
  cudaTriggerProgrammaticLaunchCompletion();  // The next stage may start now...
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  unsigned key = i;
  for (int round = 0; round < rounds; ++round) key = key * key + 1;
  cudaGridDependencySynchronize();  // ...since it waits here before it reads our output.
  to[i] = from[n - 1 - i] + key;
}""").get_function("stage")
N, STAGES, ROUNDS = 16384, 50, 2000


def run_pipeline(data: gpuarray.GPUArray, stream: driver.Stream, overlap: bool) -> None:
    source, target = data[0], data[1]
    for _ in range(STAGES):
        stage(
            source, target, N, ROUNDS, block=256, grid=N // 256, stream=stream,
            programmatic_stream_serialization=overlap,
        )  # fmt: skip
        source, target = target, source


if __name__ == "__main__":
    expected = np.random.default_rng(0).integers(2**32, size=N, dtype=np.uint32)
    data, stream = gpuarray.to_gpu(np.stack([expected, expected])), driver.Stream()
    run_pipeline(data, stream, overlap=True)
    stream.synchronize()

    keys = np.arange(N, dtype=np.uint32)
    for _ in range(ROUNDS):
        keys = keys * keys + np.uint32(1)
    for _ in range(STAGES):
        expected = expected[::-1] + keys
    np.testing.assert_array_equal(data.get()[STAGES % 2], expected)
    print(f"{STAGES} dependent stages: correct")
