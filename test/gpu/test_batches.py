"""Every collective on any shape of block, grid and batch, and how a batch fails or is stopped."""

import gc
import math
import os
import random
import signal
import threading
import time

import numpy as np
import pytest
from harness import run_script
from pycuda import driver as drv
from pycuda import gpuarray
from rescue import capped_kernel

from pycuda_coop import BarrierTimeoutError, capture, wait

SOURCE = """
#include <pycuda_coop/grid.cuh>
#include <pycuda_coop/view.cuh>
using pycuda_coop::Grid, pycuda_coop::View;

// Each problem has a row of x. Its last thread gives the results.
__global__ void __launch_bounds__(1024)
collect(Grid grid, View<const double, 2> x, int source, View<double, 2> out, View<int, 2> kept,
        View<int, 2> visits) {
  const int problem = grid.batch_index(), n = x.extent(1);
  __shared__ int bins[5];
  const int thread = threadIdx.x + blockDim.x * threadIdx.y;
  for (int i = thread; i < 5; i += blockDim.x * blockDim.y) bins[i] = 0;
  grid.sync();
  double sum = 0, least = INFINITY, most = -INFINITY;
  int positive = 0, least_at = n, most_at = n;
  for (int i : grid.range(n)) {
    const double value = x(problem, i);
    sum += value, positive += value > 0;
    if (value < least) least = value, least_at = i;
    if (value > most) most = value, most_at = i;
    atomicAdd(bins + i % 5, 1);
  }
  const auto [total, count, threads] = grid.sum(sum, positive, true);
  const auto [low, low_at] = grid.argmin(least, least_at);
  const auto [high, high_at] = grid.argmax(most, most_at);
  const auto add = [](auto a, auto b) { return a + b; };
  const int selected = grid.select(n, [&](int i) { return x(problem, i) > 0; },
                                   [&](int i, int place) { kept(problem, place) = i; });
  const int last_kept = selected ? kept(problem, selected - 1) : -1;
  grid.sum_arrays(bins, 5);
  for (int i : grid.range(-3, n - 3)) atomicAdd(&visits(problem, i + 3), 1);
  for (auto [a, b, c] : grid.indices(n / 6, 2, 3))
    atomicAdd(&visits(problem, 6 * a + 3 * b + c), 10);
  const double results[] = {
      total, grid.sum(sum), double(count), double(threads), low, double(low_at), high,
      double(high_at), grid.min(least), grid.max(most), double(grid.any(most > 2.5)),
      double(grid.all(least > -2.5)), double(grid.broadcast(3 * grid.rank() + problem, source)),
      double(selected), double(last_kept), double(grid.exclusive_scan(1, problem, add)),
      double(grid.reduce(grid.rank(), [](long long a, long long) { return a; })), double(bins[0])};
  if (grid.rank() != grid.size() - 1) return;
  for (int i = 0; i < 18; ++i) out(problem, i) = results[i];
}

__global__ void extremes(Grid grid, const float *x, int *found) {
  const int i = grid.size() - 1 - grid.rank();
  found[0] = grid.argmin(x[i], i).index;
  found[1] = grid.argmax(x[i], i).index;
}

__global__ void number_cells(Grid grid, View<int, 4> cells, cuda::std::span<int> flat) {
  for (auto [a, b, c, d] : grid.indices(cells))
    cells(a, b, c, d) += a + 10 * b + 100 * c + 1000 * d;
  for (auto [i] : grid.indices(flat)) flat[i] += i;
}

// Problem p takes p % 7 steps round a ring of blocks.
__global__ void pass_round(Grid grid, int salt, View<volatile int, 3> ring) {
  const int problem = grid.batch_index(), blocks = gridDim.x, own = blockIdx.x;
  int value = salt + own;
  for (int step = 0; step < problem % 7; ++step) {
    if (threadIdx.x == 0) ring(problem, step % 2, own) = value;
    grid.sync_with((own + 1) % blocks, (own + blocks - 1) % blocks);
    value = ring(problem, step % 2, (own + 1) % blocks);
  }
  grid.sync();
  if (threadIdx.x == 0) ring(problem, 0, own) = value;
}

enum Mistake { block_returns, threads_return, calls_differ, no_such_rank, ranks_differ };
__global__ void fail(Grid grid, int mistake, int first, int last) {
  grid.sync();
  const bool is_wrong = grid.batch_index() >= first && grid.batch_index() <= last;
  if (is_wrong && mistake == block_returns && blockIdx.x == 1) return;
  if (is_wrong && mistake == threads_return && grid.rank() >= 40) return;
  if (is_wrong && mistake == calls_differ && threadIdx.x % 2) grid.sync();
  grid.broadcast(1, !is_wrong ? 0 : mistake == no_such_rank ? -1
                                  : mistake == ranks_differ ? grid.rank() % 2 : 0);
}

// If no stop works, it ends by itself.
__global__ void run_long(Grid grid, int steps, unsigned pause_ns, int *finished) {
  for (int step = 0; step < steps; ++step) {
    __nanosleep(pause_ns);
    step % 2 ? grid.sync() : void(grid.sum(1));
    grid.report(step + grid.batch_index(), steps);
  }
  if (grid.rank() == 0) atomicAdd(finished, 1);
}
"""


def kernel(name, timeout=10):
    return capped_kernel(SOURCE, name, timeout)


def expected_row(x, problem, source, threads):
    kept = np.flatnonzero(x > 0)
    extremes = [x.min(), x.argmin(), x.max(), x.argmax(), x.min(), x.max()]
    flags = [(x > 2.5).any(), (x > -2.5).all()]
    rest = [
        3 * source + problem,
        len(kept),
        kept[-1] if len(kept) else -1,
        problem + threads - 1,
        0,
    ]
    return [x.sum(), x.sum(), len(kept), threads, *extremes, *flags, *rest, -(-len(x) // 5)]


def check_collectives(n, batch, source=0, **sizes):
    # Rounded, so that extremes are often equal.
    x = np.random.default_rng(n).normal(size=(batch, n)).round(1)
    runs = []
    for _ in range(2):
        out = gpuarray.to_gpu(np.full((batch, 18), np.nan))
        kept, visits = (gpuarray.to_gpu(np.zeros((batch, n), np.int32)) for _ in range(2))
        given = gpuarray.to_gpu(x)
        drv.Context.synchronize()
        kernel("collect")(given, source, out, kept, visits, batch=batch, **sizes)
        wait()
        runs.append(out.get())
    assert runs[0].tobytes() == runs[1].tobytes()
    threads = runs[0][0, 3]
    if "grid" in sizes:
        assert threads == np.prod(sizes["grid"]) * np.prod(sizes["block"])
    np.testing.assert_allclose(runs[0][:, 0], x.sum(axis=1), atol=1e-8)
    assert (visits.get() == 1 + 10 * (np.arange(n) < n // 6 * 6)).all()
    places = kept.get()
    for problem in sorted({*range(min(batch, 50)), *range(batch - 1, 0, -997)}):
        expected = expected_row(x[problem], problem, source, threads)
        np.testing.assert_allclose(runs[0][problem], expected, atol=1e-8, err_msg=str(sizes))
        assert places[problem, : expected[2]].tolist() == np.flatnonzero(x[problem] > 0).tolist()


@pytest.mark.parametrize("seed", range(4))
def test_random_shapes(seed):
    rng = random.Random(seed)
    for _ in range(40):
        block = rng.choice([1, 5, 32, 33, 64, 100, 256, 288, 1000, 1024, (7, 9), (32, 4)])
        most = kernel("collect").get_max_cooperative_grid_size(block)
        grid = min(rng.choice([1, 1, 1, 2, 3, 33, 132, 300, 1000]), most)
        batch = rng.choice([1, 2, 7, 40])
        if batch == 1 and grid % 3 == 0:
            grid = (1, 3, grid // 3)
        source = rng.randrange(np.prod(grid) * np.prod(block))
        n = rng.choice([1, 2, 31, 100, 1000, 5000, 40_000])
        check_collectives(n, batch, source, grid=grid, block=block)


@pytest.mark.parametrize(("grid", "block"), [(1, 33), (1, 128), (1, 512), (3, 64), (2, 5)])
def test_small_shapes(grid, block):
    check_collectives(200, 3, grid=grid, block=block)


@pytest.mark.parametrize(
    ("n", "batch"), [(1, 1), (3000, 1), (5_000_000, 1), (1024, 300), (20_000, 30), (300_000, 5)]
)
def test_work(n, batch):
    check_collectives(n, batch, work=n, stream=drv.Stream(1))


@pytest.mark.parametrize("grid", [1, 2])
def test_100_000_problems(grid):
    check_collectives(40, 100_000, grid=grid, block=32)


@pytest.mark.parametrize("grid", [1, 4])
def test_nan_wins_as_in_numpy(grid):
    x, found = np.arange(64 * grid, dtype="f4"), np.zeros(2, "i4")
    x[[9, 20]] = np.nan
    kernel("extremes")(drv.In(x), drv.Out(found), grid=grid, block=64)
    assert found.tolist() == [x.argmin(), x.argmax()] == [9, 9]


@pytest.mark.parametrize("shape", [(2, 3, 4, 5), (1, 1, 1, 700), (9, 1, 7, 1), (3, 0, 2, 2)])
@pytest.mark.parametrize(("grid", "block"), [(1, 7), (3, 64)])
def test_indices_of_views(shape, grid, block):
    cells, flat = np.zeros(shape, "i4", "F"), np.zeros(math.prod(shape), "i4")
    kernel("number_cells")(drv.InOut(cells), drv.InOut(flat), grid=grid, block=block)
    np.testing.assert_array_equal(cells, np.tensordot([1, 10, 100, 1000], np.indices(shape), 1))
    np.testing.assert_array_equal(flat, np.arange(flat.size))


def check_ring(ring, salt):
    batch, _, blocks = ring.shape
    expected = salt + (np.arange(blocks) + np.arange(batch)[:, None] % 7) % blocks
    np.testing.assert_array_equal(ring.get()[:, 0], expected)


def check_next_launch(grid, batch=20):
    ring = gpuarray.empty((batch, 2, grid), np.int32)
    kernel("pass_round")(5, ring, grid=grid, block=64, batch=batch)
    wait()
    check_ring(ring, 5)


@pytest.mark.parametrize("grid", [1, 3])
def test_small_batch_with_neighbours(grid):
    check_next_launch(grid, 9)


@pytest.mark.parametrize(("grid", "batch"), [(1, 70_000), (5, 3000)])
def test_batch_in_a_graph_that_is_dropped_while_it_runs(grid, batch):
    ring, stream = gpuarray.empty((batch, 2, grid), np.int32), drv.Stream(1)
    with capture() as graph:
        kernel("pass_round")(1, ring, grid=grid, block=64, batch=batch)
    (node,) = graph.nodes
    graph.launch(stream)
    wait()
    check_ring(ring, 1)
    node.set_argument(0, 50)
    with capture() as parent:
        graph.launch()
    parent.launch(stream)
    del graph, parent
    gc.collect()
    wait()
    check_ring(ring, 50)


@pytest.mark.parametrize(
    ("mistake", "grid", "reason", "blocks"),
    [
        (0, 3, "block 1 did not come", (1,)),
        (1, 1, r"Threads have returned before it in block 0 \(24", (0,)),
        (2, 1, "Different calls", (0,)),
        (2, 2, "Different calls", (0, 1)),
        (4, 1, "ranks or value types differ", (0,)),
    ],
)
@pytest.mark.parametrize(("first", "last"), [(2777, 2777), (100, 3000)])
def test_failed_problem_is_named(mistake, grid, reason, blocks, first, last):
    fail = kernel("fail", timeout=0.5)
    start = time.monotonic()
    fail(mistake, first, last, grid=grid, block=64, batch=3000)
    with pytest.raises(BarrierTimeoutError, match=reason) as caught:
        wait(timeout=20)
    error = caught.value
    assert first <= error.batch_index <= last
    assert f"in problem {error.batch_index} of its batch" in str(error)
    assert (error.blocks, time.monotonic() - start < 10) == (blocks, True)
    check_next_launch(grid)


@pytest.mark.parametrize("grid", [1, 3])
def test_broadcast_from_no_thread(grid):
    kernel("fail", timeout=0.5)(3, 0, 0, grid=grid, block=64)
    with pytest.raises(drv.LaunchError, match=r"broadcast\(\) at line .* rank that is not"):
        wait(timeout=20)
    check_next_launch(grid)


def test_failure_with_no_wait_names_its_problem():
    script = """
        import pycuda.autoinit
        from gpu.test_batches import kernel
        kernel("fail", timeout=0.1)(1, 5, 5, grid=1, block=64, batch=9)
        pycuda.autoinit.context.synchronize()
    """
    result = run_script(script, check=False)
    assert result.returncode != 0
    assert "has timed out in problem 5.\n  block 0: 24 threads have returned" in result.stdout


@pytest.mark.parametrize("way", ["timeout", "ctrl-c"])
@pytest.mark.parametrize(
    ("grid", "batch", "steps"),
    [(1, 1, 20_000), (1, 100_000, 400), (3, 5, 20_000), (3, 30_000, 400)],
)
def test_stop(way, grid, batch, steps):
    finished = gpuarray.zeros(1, np.int32)
    kernel("run_long")(steps, 200_000, finished, grid=grid, block=64, batch=batch)
    if way == "ctrl-c":
        threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt if way == "ctrl-c" else TimeoutError, match="incomplete"):
        wait(timeout=0.2 if way == "timeout" else None)
    assert finished.get()[0] < batch / 2
    check_next_launch(grid)


def test_progress_is_the_last_problems():
    reports, finished = [], gpuarray.zeros(1, np.int32)
    kernel("run_long")(5, 0, finished, work=64, batch=1000)
    wait(progress=lambda *report: reports.append(report))
    assert (reports[-1], finished.get()[0]) == ((4 + 999, 5), 1000)
