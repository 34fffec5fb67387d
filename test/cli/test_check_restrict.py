"""`check` on kernels of PyCUDA's SourceModule that have __restrict__ and sync their grid."""

import pytest
from checked import assert_silent, check, the_finding

REREAD = """
  const int before = x[n];
  grid.sync();
  if (blockIdx.x == 1 && threadIdx.x == 0) x[n] = before + 1;
  grid.sync();
  y[grid.thread_rank()] = x[n] - before;
"""
THROUGH_ANOTHER = """
  y[grid.thread_rank()] = n;
  grid.sync();
  y[64 + grid.thread_rank()] = x[n];
"""
# These lose loads too, and no other thread can have written there since.
WITHIN_ONE_STEP = """
  const int i = grid.thread_rank();
  x[i] += n;
  y[i] = 1;
  y[i] += x[i];
  grid.sync();
  y[i] += x[i] + x[(i + 1) % 64];
"""
IN_PLACE = """
  const int i = grid.thread_rank(), sum = x[i] + x[(i + 1) % 64];
  grid.sync();
  x[i] = sum;
  grid.sync();
  y[i] = x[i] + x[(i + 2) % 64];
"""
UNCHANGED_INPUT = """
  y[grid.thread_rank()] = x[n];
  grid.sync();
  y[64 + grid.thread_rank()] = x[n];
"""


def program(body, arguments, word="__restrict__"):
    return f'''
step = SourceModule("""#include <cooperative_groups.h>
extern "C" __global__ void step(int *{word} x, int *{word} y, int n) {{
  const auto grid = cooperative_groups::this_grid();
  {body}
}}""", no_extern_c=True).get_function("step")
x, y = gpuarray.zeros(128, "i4"), gpuarray.zeros(128, "i4")
step({arguments}, np.int32(7), block=32, grid=2, cooperative=True)  # here
'''


@pytest.mark.parametrize(("body", "arguments"), [(REREAD, "x, y"), (THROUGH_ANOTHER, "y, y")])
def test_stale_load(tmp_path, body, arguments):
    finding = the_finding(check(tmp_path, program(body, arguments)))
    assert finding.startswith('parameter 0 of "step"')
    assert "Remove __restrict__" in finding
    assert_silent(check(tmp_path, program(body, arguments, word="")))


@pytest.mark.parametrize("body", [WITHIN_ONE_STEP, IN_PLACE, UNCHANGED_INPUT, THROUGH_ANOTHER])
def test_harmless_use(tmp_path, body):
    assert_silent(check(tmp_path, program(body, "x, y")))
