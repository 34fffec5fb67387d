from pathlib import Path

import numpy as np
import pytest
from pycuda import compiler, driver

from pycuda_coop import SourceModule, get_include, grid_workspace


def test_header_serves_pycudas_own_class():
    assert Path(get_include(), "pycuda_coop.cuh").is_file()
    source = """
    #include <pycuda_coop.cuh>
    extern "C" __global__ void k(int *x, void *w) {
      *x = pycuda_coop::grid_exclusive_scan(*x, 0, [](int a, int b) { return a + b; }, w);
    }"""
    kernel = compiler.SourceModule(
        source, no_extern_c=True, include_dirs=[get_include()]
    ).get_function("k")
    kernel(grid_workspace(1, np.int32), grid_workspace(1, np.int32), block=1, cooperative=True)


@pytest.mark.parametrize("call", ["grid_reduce(x, add, w)", "grid_exclusive_scan(x, 0.0, add, w)"])
def test_header_leaves_room_for_1536_threads_and_needs_a_cooperative_launch(call):
    kernel = SourceModule(f"""
    #include <pycuda_coop.cuh>
    __global__ void k(double *out, void *w) {{
      const auto add = [](double a, double b) {{ return a + b; }};
      double x = *out + threadIdx.x;
      for (int i = 0; i < 2000; ++i) x += 1e-9 * pycuda_coop::{call};
      if (x < 0) *out = x;
    }}""").get_function("k")
    assert kernel.num_regs <= 40
    assert kernel.requires_cooperative_launch


def test_size_follows_the_dtype():
    sizes = [grid_workspace("max", (np.float64, (count,))).nbytes for count in (1, 2, 3, 8)]
    assert sizes[0] == sizes[1] < sizes[2] < sizes[3]


def test_every_grid_gets_room_for_the_largest():
    assert len({grid_workspace(grid, np.float64).nbytes for grid in (1, (10, 10), "max")}) == 1


@pytest.mark.parametrize(
    ("grid", "dtype"), [(0, "f8"), (1, "V0"), (1, "V5000"), (2**31, "f8"), (-1, "f8")]
)
def test_bad_size(grid, dtype):
    with pytest.raises(ValueError, match=r"must have from|grid takes"):
        grid_workspace(grid, dtype)


def test_is_filled_before_it_is_returned(recorder):
    grid_workspace(1, np.int32)
    entries = [record.entry for record in recorder.take_records()]
    assert entries == ["cuMemcpyHtoD", "cuStreamSynchronize"]


def test_calls_with_one_type_share_their_shared_memory():
    kernel = SourceModule("""
    #include <pycuda_coop.cuh>
    __global__ void k(double *x, void *w) {
      *x = pycuda_coop::grid_reduce(*x, [](double a, double b) { return a + b; }, w);
      *x = pycuda_coop::grid_reduce(*x, [](double a, double b) { return a * b; }, w);
      *x = pycuda_coop::grid_exclusive_scan(*x, 0.0, [](double a, double b) { return a + b; }, w);
    }""").get_function("k")
    assert kernel.shared_size_bytes == 42 * 8


@pytest.mark.parametrize(
    ("call", "doubles", "limit"),
    [
        ("grid_reduce(*x, first, w)", 272, 1489),
        ("grid_exclusive_scan(*x, *x, first, w)", 187, 1489),
    ],
)
def test_too_large_a_type_is_refused_with_the_limit(call, doubles, limit):
    with pytest.raises(driver.CompileError, match=f"static assertion.* {limit} bytes at most"):
        SourceModule(f"""
        #include <pycuda_coop.cuh>
        struct Large {{ double v[{doubles}]; }};
        __global__ void k(Large *x, void *w) {{
          const auto first = [](Large a, Large) {{ return a; }};
          *x = pycuda_coop::{call};
        }}""")
