"""Kernels whose threads make different calls at one barrier, in a build that caps each poll."""

import pytest
from pycuda import gpuarray
from rescue import capped_kernel

from pycuda_coop import BarrierTimeoutError, wait

CALLS = [
    "grid.sync()",
    "grid.sync_with((blockIdx.x + gridDim.x - 1) % gridDim.x, (blockIdx.x + 1) % gridDim.x)",
    "grid.sum(1)",
    "grid.sum(1.0)",
    "grid.sum(Pair{1, 1})",
    "grid.min(1)",
    "grid.max(1)",
    "grid.reduce(1, add)",
    "grid.exclusive_scan(1, 0, add)",
    "grid.sum_arrays(values, 4)",
    "grid.sum_arrays(values, 5)",
    "grid.reduce_arrays(values, 4, add)",
]
SYNC_WITH = 1
FIRST_LINE = 1000
_CASES = "\n".join(f"    case {number}: {call}; break;" for number, call in enumerate(CALLS))
SOURCE = f"""
#include <pycuda_coop/grid.cuh>
using pycuda_coop::Grid;
struct Pair {{
  int a, b;
  __device__ Pair operator+(Pair other) const {{ return {{a + other.a, b + other.b}}; }}
}};

__device__ __forceinline__ void make_call(Grid &grid, int number) {{
  __shared__ int values[8];
  const auto add = [](int a, int b) {{ return a + b; }};
  switch (number) {{
#line {FIRST_LINE}
{_CASES}
  }}
}}

// `passed` counts the threads that have got past each call.
__global__ void split(Grid grid, int first, int second, int rank, int earlier, int *passed) {{
  const int number = grid.rank() < rank ? first : second;
  for (int step = 0; step <= earlier; ++step) make_call(grid, step < earlier ? step : number);
  atomicAdd(passed + number, 1);
}}

__global__ void by_block(Grid grid, const int *numbers, int *passed) {{
  make_call(grid, numbers[blockIdx.x]);
  atomicAdd(passed + numbers[blockIdx.x], 1);
}}

__global__ void two_lines(Grid grid, int rank, int *right) {{
  const int n = grid.size();
  if (grid.rank() < rank) {{
    grid.sync();
    const bool sums = grid.sum(1) == n;
    const int total = grid.reduce(2, [](int a, int b) {{ return a + b; }});
    if (sums && total == 2 * n) atomicAdd(right, 1);
  }} else {{
    grid.sync();
    const bool sums = grid.sum(true) == n;
    const int total = grid.reduce(2, [](int a, int b) {{ return b - -a; }});
    if (sums && total == 2 * n) atomicSub(right, -1);
  }}
}}

__global__ void uneven_loop(Grid grid, int n, bool sums_afterwards, int *total) {{
  for ([[maybe_unused]] auto i : grid.range(n)) grid.sync();
  if (sums_afterwards) *total = grid.sum(1);
}}

__global__ void sum_at(Grid grid, int place, double *global, double *out) {{
  __shared__ double shared[2][2];
  double local[2] = {{1.0 * threadIdx.x, 1}};
  if (threadIdx.x < 4) shared[threadIdx.x / 2][threadIdx.x % 2] = 1;
  double *const choices[] = {{shared[0], local, global, shared[threadIdx.x / 32 % 2]}};
  grid.sum_arrays(choices[place], 2);
  *out = choices[place][1];
}}
"""


def kernel(name, timeout=0.1):
    return capped_kernel(SOURCE, name, timeout)


class Meetings:
    """Loads and allocates all that it needs at once."""

    def __init__(self, block, grid, stream=None):
        self.launch = {"block": block, "grid": grid, "stream": stream}
        self.threads = block * grid
        self.split, self.patient_split = kernel("split"), kernel("split", 5)
        self.two_lines, self.uneven_loop = kernel("two_lines", 5), kernel("uneven_loop")
        self.counts = gpuarray.zeros(len(CALLS), "i")
        self.check_next_launch(0)

    def run(self, function, *arguments):
        self.counts.fill(0)
        wait()
        function(*arguments, self.counts, **self.launch)
        wait()
        return self.counts.get()

    def check_next_launch(self, number):
        passed = self.run(self.patient_split, number, number, 0, len(CALLS))
        assert passed[number] == self.threads
        assert self.run(self.two_lines, 0)[0] == self.threads

    def check_refused(self, first, second, rank, earlier=0):
        with pytest.raises(BarrierTimeoutError, match="Different calls") as caught:
            self.run(self.split, first, second, rank, earlier)
        for number in (first, second):
            name = CALLS[number].removeprefix("grid.").partition("(")[0]
            assert f"{name}() at line {FIRST_LINE + number}" in str(caught.value)
            # Blocks whose neighbours are all in sync_with() have nothing to wait for.
            assert number == SYNC_WITH or self.counts.get()[number] == 0
        self.check_next_launch(first)
        return caught.value
