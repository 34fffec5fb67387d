import numpy as np
import pytest
from harness import run_python
from kernels import FORMS, call, small
from pycuda import compiler, gpuarray
from pycuda import driver as drv

ALL_TO_ALL = """
#include <cooperative_groups.h>
extern "C" __global__ void all_to_all(unsigned *written, unsigned *sums, unsigned seed) {
  auto grid = cooperative_groups::this_grid();
  for (unsigned round = 1; round <= 3; ++round) {
    if (threadIdx.x == 0) written[blockIdx.x] = seed * round + blockIdx.x;
    grid.sync();
    unsigned sum = 0;
    for (unsigned other = threadIdx.x; other < gridDim.x; other += blockDim.x)
      sum += written[other] * (other + blockIdx.x + 1);
    atomicAdd(sums + blockIdx.x, sum);
    grid.sync();
  }
}"""


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("block", [32, 256, 1024])
@pytest.mark.parametrize("attributes", [{}, {"priority": -1}])
def test_every_block_reads_every_other_at_the_largest_grid(form, block, attributes):
    kernel = compiler.SourceModule(ALL_TO_ALL, no_extern_c=True).get_function("all_to_all")
    blocks = kernel.get_max_cooperative_grid_size(block)
    written, sums = gpuarray.zeros(blocks, np.uint32), gpuarray.zeros(blocks, np.uint32)
    seed = np.random.default_rng().integers(2**20, dtype=np.uint32)
    stream = {"stream": drv.Stream()} if form == "prepared_async_call" else {}
    call(
        kernel,
        form,
        written.gpudata,
        sums.gpudata,
        seed,
        format="PPI",
        grid="max",
        block=block,
        cooperative=True,
        **stream,
        **attributes,
    )
    numbers = np.arange(blocks)
    expected = (6 * int(seed) + 3 * numbers) @ (numbers[:, None] + numbers + 1)
    np.testing.assert_array_equal(sums.get(), expected.astype(np.uint32))


@pytest.mark.parametrize("stream_flags", [None, 0, 1])
def test_in_and_out(stream_flags):
    stream = None if stream_flags is None else drv.Stream(stream_flags)
    value = np.array([5], np.int32)
    small("add")(drv.InOut(value), np.int32(2), block=3, cooperative=True, stream=stream)
    assert value[0] == 11
    small("store")(drv.Out(value), np.int32(2), block=1, stream=stream)
    assert value[0] == 2


def test_report():
    shown = run_python("-m", "pycuda_coop").stdout
    assert "passed" in shown
    assert "FAILED" not in shown
