"""What nvcc makes of the device headers, and what it refuses."""

import re

import grid_kernels
import pytest
from common import output
from pycuda import compiler
from pycuda import driver as drv
from recorded_grids import HEADER

from pycuda_coop import SourceModule, get_include


def kernel_with(statements):
    return f"""{HEADER}
    struct Overloaded {{
      __device__ int operator()(int a, int b) const {{ return a + b; }}
      __device__ double operator()(double a, double b) const {{ return a + b; }}
    }};
    __device__ int add_ints(int a, int b) {{ return a + b; }}
    __global__ void k(Grid g, int n, double v, int *x, long long *total) {{
      [[maybe_unused]] __shared__ double values[4];
      [[maybe_unused]] const auto add = [](auto a, auto b) {{ return a + b; }};
      {statements};
    }}"""


@pytest.mark.parametrize(
    "call",
    [
        "sync(n)", "sync({5})", "sync_with({1, 2})", "sum(v, v, v, v, n, n, n, n, n)", "any(n, n)",
        "max(v, 0.0)", "min(n, 0u)", "reduce(v, add, 0)", "exclusive_scan(n, 0, add, x, 1)",
        "sum_arrays(values, 4, 4)", "reduce_arrays(values, 4, add, 0.0)",
    ],
)  # fmt: skip
def test_surplus_argument(call):
    with pytest.raises(drv.CompileError, match=r"(?s)one argument too many.*line \d+"):
        SourceModule(kernel_with(f"g.{call}"))


@pytest.mark.parametrize(
    "call",
    [
        "reduce(0.5, [](int a, int b) { return a + b; })",
        "reduce(v, [](float a, float b) { return double(a + b); })",
        "reduce(v, [](double a, const int &b) { return a + b; })",
        "reduce(v, [](auto a, int b) { return a + b; })",
        "reduce(v, [](double a, double b) -> int { return a + b; })",
        "reduce(g.rank(), add_ints)",
        "reduce(threadIdx.x, add_ints)",
        "exclusive_scan(n, 0.5, add_ints)",
        "exclusive_scan(char(n), char(0), [](char a, char b) { return a + b; })",
        "reduce_arrays(values, 4, add_ints)",
    ],
)
def test_narrowing_operator(call):
    with pytest.raises(
        drv.CompileError, match=r"(?s)narrows the values.*Grid::\w+\(.* at line \d+"
    ):
        SourceModule(kernel_with(f"g.{call}"))


def test_operators_that_lose_nothing():
    calls = {
        "reduce(v, add)": "double",
        "reduce(v, Overloaded())": "double",
        "reduce(n, add_ints)": "int",
        "reduce(n, [](int a, int b) { return a && b; })": "int",
        "reduce(n, [](long a, long b) { return a + b; })": "int",
        "reduce(n, [](const int &a, const int &b) { return a + b; })": "int",
        "reduce(1.f, [](double a, double b) { return a + b; })": "float",
        "reduce(n > 0, [](bool a, bool b) { return a | b; })": "bool",
        "reduce(n > 0, [](auto a, auto b) { return a || b; })": "bool",
        "reduce(n > 0, add)": "int",
        "reduce(short(n), add_ints)": "int",
        "reduce(x, [](int *a, int *b) { return *a < *b ? a : b; })": "int *",
        "exclusive_scan(n > 0, false, [](bool a, bool b) { return a || b; })": "int",
        "exclusive_scan(n > 0, 0, add_ints)": "int",
    }
    checks = (
        f"{{ [[maybe_unused]] auto result = g.{call};"
        f"  static_assert(std::is_same_v<decltype(result), {type_}>); }}"
        for call, type_ in calls.items()
    )
    SourceModule(kernel_with("\n".join(checks)))


def test_type_that_is_too_large():
    source = """struct Big { char c[1025]; };
    __global__ void k(Grid g, Big *b) { *b = g.reduce(*b, [](Big a, Big) { return a; }); }"""
    with pytest.raises(drv.CompileError, match="up to 1024 bytes"):
        SourceModule(HEADER + source)


def ptx_file(folder, source, *options):
    (folder / "k.cu").write_text(source)
    for_grid = ("-DPYCUDA_COOP_SUPPLIES_GRID", f"-I{get_include()}")
    output("nvcc", "-ptx", *for_grid, *options, folder / "k.cu", "-o", folder / "k.ptx")
    return folder / "k.ptx"


def test_barriers_get_the_line_of_their_caller(tmp_path):
    calls = [
        "sync()", "sync_with(1, 2)", "sum(1)", "sum(true)", "min(1.0)", "max(1)",
        "reduce(1, first)", "exclusive_scan(1, 0, first)", "exclusive_scan(true, 0, first, x)",
        "sum_arrays(s, 4)", "reduce_arrays(s, 4, first)", "sum(1, 2.0)", "any(1)", "all(1)",
        "argmin(1, 2)", "argmax(1, 2)", "broadcast(1, 0)",
        "select(*x, [](int) { return 1; }, first)",
    ]  # fmt: skip
    lines = dict(enumerate(calls, 70_001))
    source = (
        HEADER
        + "__global__ void k(Grid grid, int *x) {\nauto first = [](int a, int) { return a; };\n"
        + "__shared__ int s[4];\n"
        + "".join(f"#line {line}\ngrid.{call};\n" for line, call in lines.items())
        + "}"
    )
    ptx = ptx_file(tmp_path, source).read_text()
    assert [call for line, call in lines.items() if not re.search(rf"\b{line}\b", ptx)] == []


@pytest.mark.parametrize("arch", ["sm_75", "sm_80"])
def test_barriers_compile_for_older_devices(tmp_path, arch):
    """PTX defines fence.acquire only from sm_90, but ptxas does not refuse it."""
    ptx = ptx_file(tmp_path, grid_kernels.SOURCE, f"-arch={arch}")
    output("nvcc", "-cubin", f"-arch={arch}", ptx, "-o", tmp_path / "k.cubin")
    assert "fence.acquire" not in ptx.read_text()


def test_numbers_scan_in_the_wider_type():
    SourceModule(
        HEADER
        + """__global__ void k(Grid grid, long long *total) {
          const auto add = [](auto a, auto b) { return a + b; };
          static_assert(std::is_same_v<decltype(grid.exclusive_scan(1.f, 0, add)), float>);
          static_assert(std::is_same_v<decltype(grid.exclusive_scan(1, 0.5, add)), double>);
          static_assert(sizeof grid.exclusive_scan(1, 0LL, add, total) == 8);
        }"""
    )


def test_pycudas_own_class_is_refused():
    with pytest.raises(drv.CompileError, match=r"compile this with pycuda_coop\.SourceModule"):
        compiler.SourceModule(HEADER, no_extern_c=True, include_dirs=[get_include()])
