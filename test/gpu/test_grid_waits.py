"""Progress, stops and deadlines."""

import functools
import os
import signal
import threading

import numpy as np
import pytest
from grid_kernels import BARRIERS, LONG, check_next_launch, grid_kernel, line_of, zeros
from harness import run_script
from pycuda import driver as drv
from pycuda import gpuarray

from pycuda_coop import BarrierTimeoutError, SourceModule, capture, wait

each_barrier = pytest.mark.parametrize("barrier", range(len(BARRIERS)), ids=BARRIERS)
each_grid = pytest.mark.parametrize("grid", [6, "max"])


@functools.cache
def miss_deadline(barrier, grid):
    """A block that is merely late comes in the end, so a broken deadline cannot hang this."""
    finished = zeros()
    grid_kernel("straggle", 0.1)(barrier, 3, 0.6, finished, block=128, grid=grid)
    with pytest.raises(BarrierTimeoutError) as caught:
        wait()
    return caught.value, finished.get()[0]


@pytest.fixture
def deadline_works(request):
    given = request.node.callspec.params if hasattr(request.node, "callspec") else {}
    miss_deadline(given.get("barrier", BARRIERS.index("neighbours")), given.get("grid", 6))
    miss_deadline(0, 6)


@each_grid
@each_barrier
def test_late_block(barrier, grid):
    error, finished = miss_deadline(barrier, grid)
    assert (error.blocks, finished) == ((3,), 0)
    assert '"straggle"' in str(error)
    assert error.line == line_of(f"// {BARRIERS[barrier]}")
    check_next_launch(grid=grid)


@each_barrier
def test_late_block_within_the_deadline(barrier):
    finished = zeros()
    grid_kernel("straggle", 5)(barrier, 3, 0.05, finished, block=128)
    wait()
    assert finished.get()[0] == 1
    check_next_launch()


@each_grid
def test_blocks_that_are_late_in_the_operator(grid):
    total = zeros()
    grid_kernel("slow_operator", 0.1)(0.6, total, block=128, grid=grid)
    with pytest.raises(BarrierTimeoutError) as caught:
        wait()
    assert (caught.value.blocks, caught.value.line) == ((3, 4), line_of("// operator"))
    assert total.get()[0] == 0
    grid_kernel("slow_operator", 5)(0.05, total, block=128, grid=6)
    wait()
    assert total.get()[0] == 6 * 128
    check_next_launch(grid=grid)


@pytest.mark.usefixtures("deadline_works")
@each_grid
@each_barrier
def test_block_that_never_comes(barrier, grid):
    stream, finished = drv.Stream(1), zeros()
    grid_kernel("straggle", 0.1)(barrier, 5, -1, finished, block=128, grid=grid, stream=stream)
    # One shares the workspace, and one needs a larger one.
    grid_kernel("run_long")(barrier, 1, 0, finished, block=128, grid=grid, stream=stream)
    grid_kernel("run_long")(barrier, 1, 0, finished, block=32, stream=stream)
    with pytest.raises(BarrierTimeoutError, match="block 5 did not come") as caught:
        wait(stream)
    assert (caught.value.blocks, finished.get()[0]) == ((5,), 0)
    check_next_launch(stream, grid=grid)


@pytest.mark.usefixtures("deadline_works")
def test_queued_kernel_gets_no_total_of_the_one_that_timed_out():
    stream, finished, count = drv.Stream(1), zeros(), zeros()
    first, queued = grid_kernel("straggle", 0.1), grid_kernel("count_foreign_operands")
    first(BARRIERS.index("sum"), 40, -1, finished, block=128, grid=64, stream=stream)
    queued(count, block=128, grid=64, stream=stream)
    with pytest.raises(BarrierTimeoutError, match="block 40 did not come"):
        wait(stream)
    assert count.get()[0] == 0


@pytest.mark.usefixtures("deadline_works")
@each_barrier
def test_threads_that_have_returned(barrier):
    grid_kernel("lose_threads", 0.1)(barrier, 500, block=128, grid=4)
    with pytest.raises(BarrierTimeoutError, match=r"returned .* \(12 in block 3\)") as caught:
        wait()
    assert (caught.value.blocks, caught.value.line) == ((3,), line_of(f"// {BARRIERS[barrier]}"))
    check_next_launch()


@pytest.mark.usefixtures("deadline_works")
@pytest.mark.parametrize(
    ("partners", "blocks", "message"),
    [
        ([1, 2, 1, -1], (1,), "block 0 waits for block 1"),
        ([1, 2, 0, -1], (), "block 0 waits for block 1 .* block 2 waits for block 0"),
        ([-1, -1, -1, 4], (4,), "names block 4, and the grid has only 4"),
    ],
)
@pytest.mark.parametrize("block", [1, 64])
def test_mismatched_sync_with(partners, blocks, message, block):
    on_gpu = gpuarray.to_gpu(np.int32(partners))
    grid_kernel("name_partners", 0.1)(on_gpu, block=block, grid=4)
    with pytest.raises(BarrierTimeoutError, match=message) as caught:
        wait()
    assert (caught.value.blocks, caught.value.line) == (blocks, line_of("// partners"))
    check_next_launch(grid=4)


@pytest.mark.usefixtures("deadline_works")
def test_deadline_in_a_graph():
    finished = zeros()
    with capture() as graph:
        grid_kernel("straggle", 0.1)(0, 2, -1, finished, block=64, grid=6)
    for _ in range(2):
        graph.launch()
        with pytest.raises(BarrierTimeoutError, match="block 2 did not come"):
            wait()


def test_stuck_block():
    finished = zeros()
    grid_kernel("straggle", 0.1)(0, 3, 3.5, finished, block=128, grid=6)
    with pytest.raises(BarrierTimeoutError, match="stuck in its own code"):
        wait()
    check_next_launch()


def test_nobody_waits():
    result = run_script(
        """
        import pycuda.autoinit
        from grid_kernels import grid_kernel, zeros
        grid_kernel("straggle", 0.1)(0, 3, 1, zeros(), block=128, grid=6)
        pycuda.autoinit.context.synchronize()
        """,
        check=False,
    )
    assert f"line {line_of('// whole')} has timed out.\n  block 3 never came\n" in result.stdout
    assert "device-side assert" in result.stderr


@each_grid
@each_barrier
def test_timeout_stops_it(barrier, grid):
    stream, finished = drv.Stream(1), zeros()
    kernel = grid_kernel("run_long")
    kernel(barrier, *LONG, finished, block=128, grid=grid, stream=stream)
    kernel(barrier, 1, 0, finished, block=32, stream=stream)
    del kernel
    with pytest.raises(TimeoutError, match="were stopped"):
        wait(stream, timeout=0.02)
    assert finished.get()[0] == 0
    check_next_launch(stream, grid=grid)


@pytest.mark.parametrize("stream", [None, 0, 1])
def test_interrupt_stops_a_graph(stream):
    stream, finished = None if stream is None else drv.Stream(stream), zeros()
    with capture() as graph:
        grid_kernel("run_long")(1, 10_000, 2e-4, finished, block=128)
    graph.launch(stream)
    # The first report shows that wait() has begun and the kernel runs.
    timer = threading.Timer(0.01, os.kill, (os.getpid(), signal.SIGINT))
    try:
        with pytest.raises(KeyboardInterrupt, match="were stopped"):
            wait(stream, progress=lambda *_: timer.ident or timer.start())
    finally:
        timer.cancel()  # A later signal would end pytest itself.
    assert finished.get()[0] == 0
    graph.launch(stream)
    wait(stream)
    assert finished.get()[0] == 1


@pytest.mark.parametrize("with_whole", [False, True])
def test_stop_beside_cooperative_groups(with_whole):
    """Only a barrier of the whole grid may end such a kernel."""
    finished = zeros()
    grid_kernel("mix_barriers")(2000, 1e-4, with_whole, finished, block=128)
    with pytest.raises(TimeoutError):
        wait(timeout=0.02)
    assert finished.get()[0] == (not with_whole)
    check_next_launch()


@pytest.mark.usefixtures("deadline_works")
def test_stop_before_a_kernel_with_cooperative_groups():
    finished, other = zeros(), zeros()
    grid_kernel("run_long")(4, *LONG, finished, block=128)
    grid_kernel("mix_barriers")(6, 1e-4, False, other, block=128)  # Too few steps to reach them.
    with pytest.raises(TimeoutError, match="were stopped"):
        wait(timeout=0.02)
    assert (finished.get()[0], other.get()[0]) == (0, 1)


def test_stop_behind_the_loading_of_another_kernel():
    """The driver then holds up all later work, copies included, until the first kernel ends."""
    stream, finished = drv.Stream(1), zeros()
    module = SourceModule("__global__ void fresh() {}")
    grid_kernel("run_long")(0, *LONG, finished, block=128, stream=stream)
    module.get_function("fresh")(block=1, stream=stream)
    with pytest.raises(TimeoutError, match="were stopped"):
        wait(stream, timeout=0.02)
    assert finished.get()[0] == 0


def test_a_stop_spares_other_streams():
    ours, theirs, counts = drv.Stream(1), drv.Stream(1), zeros(2)
    finished = zeros()
    grid_kernel("run_long")(0, 1000, 2e-4, counts, block=64, grid=4, stream=theirs)
    grid_kernel("run_long")(0, *LONG, finished, block=64, grid=4, stream=ours)
    with pytest.raises(TimeoutError):
        wait(ours, timeout=0.02)
    wait(theirs)
    assert (finished.get()[0], counts.get()[0]) == (0, 1)


def test_other_work_is_left_running():
    stream = drv.Stream(1)
    grid_kernel("plain_pause")(0.5, block=1, stream=stream)
    with pytest.raises(TimeoutError, match="still running"):
        wait(stream, timeout=0.01)
    wait(stream)
    assert stream.is_done()


def test_no_total_outlives_a_stop():
    """The graph keeps its workspace, whose barriers are numbered from 0 again."""
    steps, totals = zeros(), zeros(6)
    with capture() as graph:
        grid_kernel("sum_then_pause")(steps, totals, block=128, grid=6)
    steps.fill(10_000)
    for _ in range(2):
        graph.launch()
        with pytest.raises(TimeoutError, match="were stopped"):
            wait(timeout=0.02)
    steps.fill(1)
    graph.launch()
    wait()
    assert totals.get().tolist() == [6 * 128] * 6


def test_interrupt_outside_wait_ends_the_process():
    result = run_script(
        """
        import atexit, pycuda.autoinit
        atexit.register(lambda: print("finished:", finished.get()[0]))
        from grid_kernels import grid_kernel, zeros
        finished = zeros()
        grid_kernel("run_long")(0, 20_000, 2e-4, finished, block=128, grid=6)
        raise KeyboardInterrupt
        """,
        check=False,
    )
    assert result.stdout == "finished: 0\n"


def test_progress():
    seen, finished = [], zeros()
    for steps in (2000, 1500):
        seen.clear()
        grid_kernel("run_long")(0, steps, 2e-4, finished, block=256)
        wait(progress=lambda *report: seen.append(report))
        assert len(seen) > 2
        assert seen == sorted(set(seen))
        assert seen[-1] == (steps, steps)
    seen.clear()
    grid_kernel("verify")(5, 1, zeros(2), block=256)
    wait(progress=lambda *report: seen.append(report))
    assert seen == []


def test_error_of_the_progress_function_stops_the_kernel():
    finished = zeros()
    grid_kernel("run_long")(0, *LONG, finished, block=64)
    with pytest.raises(ZeroDivisionError):
        wait(progress=lambda done, total: done / 0)
    assert finished.get()[0] == 0
    check_next_launch()


def test_dead_context_is_noticed():
    result = run_script(
        """
        import pycuda.autoinit, pycuda_coop
        from grid_kernels import grid_kernel
        grid_kernel("run_long")(0, 100, 1e-3, 1 << 16, block=32, grid=1)
        pycuda_coop.wait()
        """,
        check=False,
    )
    assert "illegal memory access" in result.stderr
