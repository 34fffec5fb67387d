"""What Grid computes."""

import functools

import numpy as np
import pytest
from green_contexts import green_context
from grid_kernels import check_next_launch, grid_kernel, zeros
from pycuda import driver as drv
from pycuda import gpuarray

from pycuda_coop import SourceModule, capture, wait

SOURCE = """
#include <cuda_fp16.h>
#include <pycuda-complex.hpp>
#include <pycuda_coop/grid.cuh>
using pycuda_coop::Grid;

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
__device__ int block() { return blockIdx.x + gridDim.x * (blockIdx.y + gridDim.y * blockIdx.z); }
__device__ int blocks() { return gridDim.x * gridDim.y * gridDim.z; }

template <class T> __global__ void __launch_bounds__(1024) collect(Grid grid, const T *in, T *out) {
  const long long i = grid.rank(), n = grid.size();
  out[i] = grid.sum(in[i]);
  out[n + i] = grid.exclusive_scan(in[i], in[n], [](T a, T b) { return a + b; }, out + 2 * n + i);
}

__global__ void extremes(Grid grid, const float *in, float *out) {
  const float least = grid.min(in[grid.rank()]), most = grid.max(in[grid.rank()]);
  if (grid.rank() == grid.size() - 1) out[0] = least, out[1] = most;
}

__global__ void small_types(Grid grid, float *out) {
  const bool is_odd = grid.rank() % 2;
  const int count = grid.sum(is_odd);
  const int before = grid.exclusive_scan(is_odd, 0, [](int a, int b) { return a + b; });
  const __half most = grid.max(__half(grid.rank() == 77 ? NAN : 1));
  const pycuda::complex<float> z = grid.sum(pycuda::complex<float>(1, 2));
  const auto flags = grid.reduce(is_odd, [](auto a, auto b) { return a + b; });
  const auto any = grid.reduce(is_odd, [](bool a, bool b) { return a || b; });
  if (grid.rank() != grid.size() - 1) return;
  out[5] = flags, out[6] = any;
  out[0] = count, out[1] = before, out[2] = most, out[3] = z.real(), out[4] = z.imag();
}

// One block is late in each round, so the others first find its total of an earlier one.
__global__ void new_totals(Grid grid, int rounds, int *number, int *wrong) {
  const long long first = *number, n = grid.size();
  for (long long i = first; i < first + rounds; ++i) {
    if (block() == i % blocks()) __nanosleep(2000);
    if (i % 3 == 0) grid.sync();
    const bool is_right = i % 5 == 0 ? grid.sum(Array<long long, 4>{{0, 0, 0, i}}).items[3] == i * n
                                     : grid.sum(i) == i * n;
    if (!is_right) atomicAdd(wrong, 1);
  }
  if (grid.rank() == 0) *number += rounds;
}

// The values are indices of keys that were written just before.
__global__ void __launch_bounds__(1024) least_key(Grid grid, int rounds, int *keys, int *wrong) {
  const int n = grid.size(), rank = grid.rank();
  for (int round = 0; round < rounds; ++round) {
    const int least = round * 7919 % n;
    keys[rank] = (rank + n - least) % n;
    __syncwarp();
    if (grid.reduce(rank, [=](int a, int b) { return keys[b] < keys[a] ? b : a; }) != least) {
      atomicAdd(wrong, 1);
    }
    grid.sync();
  }
}

// A fast block starts on the second type while a slow one still reads the first's results.
__global__ void two_array_types(Grid grid, int *wrong) {
  __shared__ int ints[1024];
  __shared__ Array<int, 3> triples[4];
  for (int round = 0; round < 50; ++round) {
    for (int i = threadIdx.x; i < 1024; i += blockDim.x) ints[i] = 1;
    if (threadIdx.x < 4) triples[threadIdx.x] = {{-1, -1, -1}};
    grid.sum_arrays(ints, 1024);
    grid.sum_arrays(triples, 4);
    if (ints[1023] != gridDim.x || triples[0].items[0] != -int(gridDim.x)) atomicAdd(wrong, 1);
    __syncthreads();
  }
}

__global__ void __launch_bounds__(1024) by_element(Grid grid, Affine *rows, int count) {
  extern __shared__ Affine values[];
  const int threads = grid.size() / blocks(), first = grid.rank() % threads;
  for (int i = first; i < count; i += threads) values[i] = rows[block() * count + i];
  grid.reduce_arrays(values, count, [](Affine a, Affine b) { return a + b; });
  for (int i = first; i < count; i += threads) rows[block() * count + i] = values[i];
}

template <class Index> __global__ void visit(Grid grid, Index count, unsigned long long *out) {
  unsigned long long visits = 0, sum = 0;
  for (auto i : grid.range(count)) {
    static_assert(std::is_same<decltype(i), Index>::value);
    ++visits, sum += i;
  }
  out[0] = grid.sum(visits), out[1] = grid.sum(sum);
}

__device__ __noinline__ void sync_a_copy(Grid grid) { grid.sync(); }

// Each thread reads what a thread of another block has just written, with plain accesses.
__global__ void __launch_bounds__(1024) pass_on(Grid grid, int rounds, int *cells, int *wrong) {
  const int n = grid.size(), threads = n / blocks(), b = block();
  const int before = (b + blocks() - 1) % blocks(), after = (b + 1) % blocks();
  for (int round = 0; round < rounds; ++round) {
    if (b == round * 7 % blocks()) __nanosleep(round % 5 == 0 ? 200000 : 2000);
    const auto meet = [&](int way) {
      if (way == 0) grid.sync();
      if (way == 1) grid.sum(0);
      if (way == 2) grid.sync_with(before, after, b, -1, before);
      if (way == 3) grid.sync_with(-5, after, before);
      if (way == 4) sync_a_copy(grid);
      if (way == 5) Grid(grid).sync_with(before, after);
    };
    cells[grid.rank()] = round;
    meet(round / 3 % 6);
    if (cells[after * threads + (grid.rank() + 1) % threads] != round) atomicAdd(wrong, 1);
    meet(round / 5 % 6);
  }
}

// Each copy finds the barrier's number anew, also where that has outgrown the word's lower half.
__global__ void sync_copies(const Grid grid, int rounds, int *, int *wrong) {
  for (int round = 0; round < rounds; ++round) {
    if (Grid(grid).sum(round) != round * grid.size()) atomicAdd(wrong, 1);
  }
}

// On a 3-D torus, with all 26 neighbours. Block 0 and block 1 also meet on their own.
__global__ void cube(Grid grid, int rounds, int *cells, int *wrong) {
  const auto at = [](int k) {
    const int x = (blockIdx.x + gridDim.x + k % 3 - 1) % gridDim.x;
    const int y = (blockIdx.y + gridDim.y + k / 3 % 3 - 1) % gridDim.y;
    const int z = (blockIdx.z + gridDim.z + k / 9 - 1) % gridDim.z;
    return int(x + gridDim.x * (y + gridDim.y * z));
  };
#define THREE(k) at(k), at(k + 1), at(k + 2)
  for (int round = 0; round < rounds; ++round) {
    if (block() == round % blocks()) __nanosleep(20000);
    if (block() < 2 && round % 3 == 0) grid.sync_with(1 - block());
    int *now = cells + round % 2 * blocks();
    if (threadIdx.x == 0) now[block()] = round;
    grid.sync_with(THREE(0), THREE(3), THREE(6), THREE(9), at(12), at(14), THREE(15), THREE(18),
                   THREE(21), THREE(24));
    for (int k = 0; k < 27; ++k) if (now[at(k)] != round) atomicAdd(wrong, 1);
  }
}
"""
TYPES = {"Affine": ("u4", 2), "double": ("f8", 1), "Array<char, 3>": ("i1", 3)}
TYPES |= {"int": ("i4", 1), "Array<int, 175>": ("i4", 175)}
INDICES = ["int", "unsigned", "long", "signed char"]
SHAPES = [
    (1, 1),
    (1, 1024),
    (3, 33),
    (40, 7),
    ((2, 3, 5), (8, 4, 3)),
    (33, 288),
    (288, 64),
    (289, 32),
    ("max", 96),
    ("max", 1000),
]
each_shape = pytest.mark.parametrize(("grid", "block"), SHAPES, ids=str)


@functools.cache
def module(arch=None):
    """With `arch`, the device's machine code is made from PTX for that virtual architecture."""
    code = arch and "sm_{}{}".format(*drv.Context.get_device().compute_capability())
    names = [*(f"collect<{name}>" for name in TYPES), *(f"visit<{name}>" for name in INDICES)]
    return SourceModule(SOURCE, arch=arch, code=code, instantiate=names)


def sized(name, grid, block, shared=0, arch=None):
    """The kernel with its sizes bound, its blocks, and its threads."""
    kernel = module(arch).get_function(name)
    kernel.check_arrays, kernel.barrier_timeout = False, 20
    most = kernel.get_max_cooperative_grid_size(block, shared=shared)
    grid = most if grid == "max" or np.prod(grid) > most else grid
    launch = functools.partial(kernel, grid=grid, block=block, shared=shared)
    return launch, int(np.prod(grid)), int(np.prod(grid) * np.prod(block))


def count_wrong(name, rounds, grid, block, arch=None):
    """Runs a kernel that checks itself, with an int for each thread to work in."""
    launch, _, n = sized(name, grid, block, arch=arch)
    wrong = zeros()
    launch(rounds, zeros(n), wrong)
    return wrong.get()[0]


def composed(maps):
    """Each map after all those before it, along the first axis."""
    a = np.cumprod(maps[..., 0], axis=0, dtype=np.uint32)
    b, step = maps[..., 1].copy(), 1
    factor = maps[..., 0].copy()
    while step < len(maps):
        b[step:] = b[:-step] * factor[step:] + b[step:]
        factor[step:] = factor[:-step] * factor[step:]
        step *= 2
    return np.stack([a, b], axis=-1)


@each_shape
@pytest.mark.parametrize("name", TYPES)
def test_sum_and_scan(name, grid, block):
    launch, _, n = sized(f"collect<{name}>", grid if "175" not in name else 5, block)
    dtype, width = TYPES[name]
    values = (np.random.default_rng(n).integers(0, 1000, (n + 1, width)) | 1).astype(dtype)
    out = gpuarray.empty((3, n, width), dtype)
    launch(gpuarray.to_gpu(values), out)
    wait()

    running = composed if name == "Affine" else functools.partial(np.cumsum, axis=0, dtype=dtype)
    sums, scans, totals = out.get()
    from_initial = running(np.roll(values, 1, axis=0))
    assert (sums == running(values[:n])[-1]).all()
    np.testing.assert_array_equal(scans, from_initial[:-1])
    assert (totals == from_initial[-1]).all()


@pytest.mark.parametrize("rounds", [1, 5, 20_000], ids=["one", "some", "long_run"])
def test_no_total_of_an_earlier_barrier_is_used(rounds):
    number, wrong = zeros(), zeros()
    with capture() as graph:
        for grid in (70, 3, 40):
            sized("new_totals", grid, 96)[0](rounds, number, wrong)
    for _ in range(3):
        graph.launch()
    assert (number.get()[0], wrong.get()[0]) == (9 * rounds, 0)


@each_shape
def test_operator_that_reads_memory(grid, block):
    assert count_wrong("least_key", 50, grid, block) == 0


@pytest.mark.parametrize("grid", [1, 5, 300])
def test_copies_of_a_grid_over_many_barriers(grid):
    assert count_wrong("sync_copies", 20_000, grid, 64) == 0


def test_same_bits_on_a_full_grid():
    launch, _, n = sized("collect<double>", "max", 256)
    values, out = np.random.default_rng(0).normal(size=n + 1), gpuarray.empty((3, n), float)
    on_gpu, results = gpuarray.to_gpu(values), set()
    for _ in range(20):
        launch(on_gpu, out)
        results.add(out.get().tobytes())
    assert len(results) == 1
    assert out.get()[0, 0] == pytest.approx(values[:n].sum())


@pytest.mark.parametrize("odd_one", [5, np.nan])
def test_min_and_max(odd_one):
    launch, _, n = sized("extremes", 7, 100)
    values, out = np.random.default_rng(0).random(n, np.float32), gpuarray.empty(2, np.float32)
    values[333] = odd_one
    launch(gpuarray.to_gpu(values), out)
    np.testing.assert_array_equal(out.get(), [values.min(), values.max()])


def test_small_types():
    out = gpuarray.empty(7, np.float32)
    sized("small_types", 6, 100)[0](out)
    np.testing.assert_array_equal(out.get(), [300, 299, np.nan, 600, 1200, 300, 1])


def test_arrays_of_two_types_on_a_full_grid():
    wrong = zeros()
    sized("two_array_types", "max", 32)[0](wrong)
    assert wrong.get()[0] == 0


@each_shape
@pytest.mark.parametrize("count", [0, 5, 1100])
def test_reduce_arrays(grid, block, count):
    launch, blocks, _ = sized("by_element", grid, block, shared=8 * count)
    rows = np.random.default_rng(0).integers(0, 2**32, (blocks, count or 1, 2), np.uint32) | 1
    on_gpu = gpuarray.to_gpu(rows)
    launch(on_gpu, count)
    assert (on_gpu.get() == (composed(rows)[-1] if count else rows)).all()


@pytest.mark.parametrize(
    ("index", "count"),
    [("int", 0), ("int", -3), ("int", 100_001), ("signed char", 127), ("long", 70_000)],
)
def test_range(index, count):
    out = gpuarray.empty(2, np.uint64)
    sized(f"visit<{index}>", 5, (10, 10))[0](count, out)
    assert out.get().tolist() == [max(count, 0), sum(range(count))]


@pytest.mark.parametrize(("index", "count"), [("int", 2**31 - 1), ("unsigned", 2**32 - 1)])
def test_range_to_the_limit_on_a_full_grid(index, count):
    out = gpuarray.empty(2, np.uint64)
    sized(f"visit<{index}>", "max", 256)[0](count, out)
    assert out.get().tolist() == [count, count * (count - 1) // 2]


@each_shape
def test_barriers_order_memory(grid, block):
    assert count_wrong("pass_on", 90, grid, block) == 0


@pytest.mark.usefixtures("hopper")
@each_shape
def test_barriers_for_older_devices_order_memory(grid, block):
    """Below compute capability 9.0, sync_with() polls with other instructions."""
    assert count_wrong("pass_on", 90, grid, block, arch="compute_80") == 0


@pytest.mark.parametrize("grid", [(2, 1, 2), (4, 3, 5)], ids=str)
@pytest.mark.parametrize("block", [5, 64])
def test_all_neighbours(grid, block):
    launch, blocks, _ = sized("cube", grid, block)
    wrong = zeros()
    launch(30, zeros(2 * blocks), wrong)
    assert wrong.get()[0] == 0


def test_launches_of_any_size_follow_each_other():
    for grid in (3, 40, 2, 1, 17):
        check_next_launch(drv.Stream(1), grid=grid)
        check_next_launch(grid=grid)


def test_branches_of_a_graph():
    counts, verify = zeros(2), grid_kernel("verify")
    main, side = drv.Stream(1), drv.Stream(1)
    with capture(main) as graph:
        side.wait_for_event(drv.Event().record(main))
        for salt, stream in enumerate([main, side] * 2):
            verify(10, salt, counts, block=64, grid=8 + salt, stream=stream)
        main.wait_for_event(drv.Event().record(side))
    for stream in (main, side, None):
        graph.launch(stream)
    del graph, verify
    wait()
    assert counts.get().tolist() == [120, 0]


@pytest.mark.usefixtures("hopper")
def test_dependent_launches():
    counts, verify, stream = zeros(2), grid_kernel("verify"), drv.Stream(1)
    for salt in range(20):
        verify(
            3, salt, counts, block=64, grid=8, stream=stream, programmatic_stream_serialization=True
        )
    wait(stream)
    assert counts.get().tolist() == [60, 0]


def test_full_grid_of_a_green_context():
    counts = zeros(2)
    with green_context(16) as stream:
        grid_kernel("verify")(5, 1, counts, block=64, stream=stream)
        wait(stream)
    assert counts.get().tolist() == [5, 0]
