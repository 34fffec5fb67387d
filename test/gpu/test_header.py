"""grid_reduce and grid_exclusive_scan."""

import functools

import numpy as np
import pytest
from harness import run_script
from pycuda import driver as drv
from pycuda import gpuarray

from pycuda_coop import SourceModule, grid_workspace

SOURCE = """
#include <pycuda_coop.cuh>
using namespace pycuda_coop;

// x -> a x + b. Composition is associative and not commutative, and there is no default value.
struct Affine {
  unsigned a, b;
  __device__ Affine(unsigned a, unsigned b) : a(a), b(b) {}
  __device__ Affine operator+(Affine next) const { return {a * next.a, b * next.a + next.b}; }
};
template <class E, int N> struct Array {
  E items[N];
  __device__ Array operator+(Array other) const {
    for (int i = 0; i < N; ++i) other.items[i] += items[i];
    return other;
  }
};
struct Add {
  template <class T> __device__ T operator()(T a, T b) const { return a + b; }
};
__device__ size_t rank() {
  const size_t block = blockIdx.x + gridDim.x * (blockIdx.y + gridDim.y * blockIdx.z);
  return threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * (threadIdx.z + blockDim.z * block));
}

template <class T>
__global__ void __launch_bounds__(1024)
both(const T *in, const T *initial, T *sums, T *scans, T *totals, void *workspace) {
  const size_t i = rank();
  sums[i] = grid_reduce(in[i], Add(), workspace);
  scans[i] = grid_exclusive_scan(in[i], *initial, Add(), workspace, totals + i);
}
template <class T> using Both = void(const T *, const T *, T *, T *, T *, void *);
#define INSTANTIATE(...) template __global__ Both<__VA_ARGS__> both<__VA_ARGS__>;
INSTANTIATE(Affine)
INSTANTIATE(double)
INSTANTIATE(unsigned char)
INSTANTIATE(Array<unsigned char, 3>)
INSTANTIATE(Array<long, 2>)
INSTANTIATE(Array<long, 5>)

// One block lags in each round: a little, so that the others run into the next call, or so long
// that they stop polling for it.
__global__ void __launch_bounds__(1024)
back_to_back(int rounds, unsigned salt, unsigned *mistakes, void *workspace) {
  const unsigned long long n = size_t(gridDim.x) * blockDim.x, i = rank();
  for (unsigned round = 0; round < rounds; ++round) {
    if (blockIdx.x == round * 7 % gridDim.x && threadIdx.x % 64 < 32)
      __nanosleep(round % 10 == 1 ? 500000 : 2000);
    const unsigned k = round + salt;
    bool wrong = grid_reduce(i + k, Add(), workspace) != n * (n - 1) / 2 + n * k;
    if (round % 3 == 0)
      wrong |= grid_exclusive_scan(k, 5u, Add(), workspace) != unsigned(5 + i * k);
    if (round % 5 == 0) wrong |= grid_reduce(k, Add(), workspace) != unsigned(n * k);
    if (round % 7 == 0) cooperative_groups::this_grid().sync();
    if (wrong) atomicAdd(mistakes, 1);
  }
}

// Blocks read the others' slots before the late ones have written theirs.
__global__ void late_sum(unsigned long long value, unsigned long long *out, void *workspace) {
  if (blockIdx.x % 2 == 1) __nanosleep(20000);
  *out = grid_reduce(value, Add(), workspace);
}
"""
SHAPES = [
    (1, 1),
    (1, 1024),
    (7, 1),
    (3, 31),
    (5, 33),
    ((3, 2, 2), (5, 3, 7)),
    (20, 1000),
    (300, 2),
    (32, 32),
    (33, 70),
    ("max", 1),
    ("max", 48),
    ("max", 256),
    ("max", 1024),
]
each_shape = pytest.mark.parametrize(("grid", "block"), SHAPES)


@functools.cache
def module():
    return SourceModule(SOURCE)


def run_both(type_name, make_values, grid, block):
    """The values with the initial one first, then each thread's sum, scan and total."""
    kernel = module().get_function(f"both<{type_name}>")
    grid = kernel.get_max_cooperative_grid_size(block) if grid == "max" else grid
    values = make_values(int(np.prod(grid) * np.prod(block)) + 1)
    outputs = [gpuarray.to_gpu(np.full_like(values[1:], 77)) for _ in range(3)]
    workspace = grid_workspace(grid, (np.uint8, values[:1].nbytes))
    kernel(
        drv.In(values[1:]),
        drv.In(values[:1]),
        *outputs,
        workspace,
        grid=grid,
        block=block,
        cooperative=True,
    )
    return values, *(output.get() for output in outputs)


def compose_all(maps):
    """The running composition, by doubling."""
    maps, step = maps.copy(), 1
    while step < len(maps):
        (a, b), (next_a, next_b) = maps[:-step].T, maps[step:].T
        maps[step:] = np.stack([a * next_a, b * next_a + next_b], axis=1)
        step *= 2
    return maps


@each_shape
def test_order_is_kept(grid, block):
    def odd_maps(count):
        return np.random.default_rng().integers(
            2**32, size=(count, 2), dtype=np.uint32
        ) | np.uint32([1, 0])

    maps, sums, scans, totals = run_both("Affine", odd_maps, grid, block)
    running = compose_all(maps)
    assert (sums == compose_all(maps[1:])[-1]).all()
    np.testing.assert_array_equal(scans, running[:-1])
    assert (totals == running[-1]).all()


@each_shape
@pytest.mark.parametrize(
    ("type_name", "dtype", "width"),
    [
        ("unsigned char", "u1", 1),
        ("Array<unsigned char, 3>", "u1", 3),
        ("Array<long, 2>", "i8", 2),
        ("Array<long, 5>", "i8", 5),
    ],
)
def test_types_of_any_size(grid, block, type_name, dtype, width):
    def integers(count):
        return np.random.default_rng().integers(256, size=(count, width), dtype=dtype)

    values, sums, scans, totals = run_both(type_name, integers, grid, block)
    running = np.cumsum(values, axis=0, dtype=dtype)
    assert (sums == running[-1] - values[0]).all()
    np.testing.assert_array_equal(scans, running[:-1])
    assert (totals == running[-1]).all()


@pytest.mark.parametrize("block", [100, 256])
def test_same_bits_on_every_run(block):
    runs = [
        run_both("double", np.random.default_rng(1).standard_normal, "max", block) for _ in range(5)
    ]
    values, sums, scans, _ = runs[0]
    np.testing.assert_allclose(sums, values[1:].sum(), atol=1e-8)
    np.testing.assert_allclose(scans, np.cumsum(values)[:-1], atol=1e-8)
    assert len(set(sums)) == 1
    assert len({b"".join(array.tobytes() for array in run) for run in runs}) == 1


@pytest.mark.parametrize(
    "launches",
    [
        [(3, 64, 100), (1, 1, 3), (40, 100, 31), (34, 7, 12)],
        [("max", 256, 301), (3, 64, 100), ("max", 32, 102), (1, 1, 3), ("max", 1000, 200)],
    ],
    ids=["small", "max"],
)
def test_back_to_back_with_one_workspace_for_several_grids(launches):
    mistakes, workspace = gpuarray.zeros(1, np.uint32), grid_workspace("max", np.uint64)
    kernel = module().get_function("back_to_back")
    for grid, block, rounds in launches:
        kernel(rounds, block, mistakes, workspace, grid=grid, block=block, cooperative=True)
    assert mistakes.get()[0] == 0


@pytest.mark.parametrize("narrow_calls", range(1, 8))
@pytest.mark.parametrize("wide_first", [False, True])
def test_call_number_passes_32_bits(narrow_calls, wide_first):
    """Slots that are zero, or that a wider grid wrote 2^32 calls ago, must not pass for new."""
    kernel, workspace = module().get_function("late_sum"), grid_workspace("max", np.uint64)
    out = gpuarray.empty(1, np.uint64)

    def assert_sums(grid, values):
        for value in values:
            kernel(value, out, workspace, grid=grid, block=64, cooperative=True)
            assert out.get()[0] == value * grid * 64

    if wide_first:
        assert_sums(250, range(100, 108))
    memory = workspace.get()
    memory[:2048:64] = 2**32 - 3  # The lower half of each copy of the next call's number.
    workspace.set(memory)
    assert_sums(2, range(narrow_calls))
    assert_sums(250, range(1, 9))


def test_two_streams_at_once(device):
    mistakes, kernel = gpuarray.zeros(1, np.uint32), module().get_function("back_to_back")
    lanes = [(drv.Stream(), grid_workspace("max", np.uint64)) for _ in range(2)]
    for salt, (stream, workspace) in enumerate(lanes * 3):
        kernel(
            500,
            1000 * salt,
            mistakes,
            workspace,
            grid=device.multiprocessor_count,
            block=128,
            cooperative=True,
            stream=stream,
        )
    assert mistakes.get()[0] == 0


@pytest.mark.parametrize(
    "workspace", ["gpuarray.to_gpu(np.ones(10**6, np.float32))", "grid_workspace(1, np.uint8)"]
)
def test_wrong_workspace_stops_the_kernel(workspace):
    result = run_script(
        f"""
        import numpy as np, pycuda.autoinit
        from pycuda import gpuarray
        from pycuda_coop import SourceModule, grid_workspace
        kernel = SourceModule('''#include <pycuda_coop.cuh>
        struct Wide {{ long items[16]; }};
        __global__ void k(void *w) {{
          pycuda_coop::grid_reduce(Wide{{}}, [](Wide a, Wide) {{ return a; }}, w);
        }}''').get_function("k")
        kernel({workspace}, block=1, grid="max", cooperative=True)
        pycuda.autoinit.context.synchronize()
        """,
        check=False,
    )
    assert result.returncode != 0
    assert "this is no grid_workspace" in result.stderr
