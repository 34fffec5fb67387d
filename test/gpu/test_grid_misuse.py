"""A barrier that can never complete gives an error, and no value. The context stays usable."""

import time

import numpy as np
import pytest
from harness import run_script
from mixed_calls import CALLS, Meetings, kernel
from pycuda import driver as drv
from pycuda import gpuarray

from pycuda_coop import BarrierTimeoutError, capture, wait

BLOCK = 64
NUMBERS = range(len(CALLS))
SYNC, SUM, MIN, MAX = map(CALLS.index, ("grid.sync()", "grid.sum(1)", "grid.min(1)", "grid.max(1)"))
each_grid = pytest.mark.parametrize("grid", [2, 132, 330])


@each_grid
@pytest.mark.parametrize("first", NUMBERS, ids=CALLS)
def test_each_pair_of_calls(first, grid):
    meetings = Meetings(BLOCK, grid)
    for second in set(NUMBERS) - {first}:
        # The border lies after the first block, before the last, between groups and inside one.
        blocks = [1, grid - 1, min(64, grid // 2), grid // 2][(first + second) % 4]
        error = meetings.check_refused(first, second, BLOCK * blocks, earlier=second % 3)
        assert f"in block{'s' * (blocks > 1)} " in str(error)


@pytest.mark.parametrize("grid", [1, 2, 132, 330])
def test_threads_of_one_block(grid):
    """A warp that waited for itself would poll nothing, so the cap on polls is no rescue here."""
    run_script(
        f"""
        import itertools, time, pycuda.autoinit, pytest
        from mixed_calls import CALLS, BarrierTimeoutError, Meetings
        from rescue import killing_the_context_after

        meetings = Meetings({BLOCK}, {grid})
        pairs = itertools.combinations(range(len(CALLS)), 2)
        with killing_the_context_after(100):
            for (first, second), thread in zip(pairs, itertools.cycle([1, 10, 32, 45, 63])):
                rank = {BLOCK * (grid // 2)} + thread
                error = meetings.check_refused(first, second, rank, earlier=first % 2)
                assert "threads of block {grid // 2} call" in str(error)

            for rank in (1, 10, 31, 32, 33, 63, 64, 100) * 10:
                time.sleep(0.001)  # The first thread is then late, as it asks the host for a stop.
                assert meetings.run(meetings.two_lines, rank)[0] == meetings.threads

            for extra in (10, 32, {BLOCK if grid > 1 else 63}):
                for sums in (False, True):
                    with pytest.raises(BarrierTimeoutError, match="loop whose count differs"):
                        meetings.run(meetings.uneven_loop, meetings.threads + extra, sums)
                    assert meetings.counts.get()[0] == 0
        """
    )


@pytest.mark.parametrize("numbers", [(MIN, SUM, MAX), (SYNC, SUM, SUM + 1)])
@pytest.mark.parametrize("grid", [3, 330])
def test_three_calls(numbers, grid):
    calls, passed = gpuarray.to_gpu(np.resize(np.int32(numbers), grid)), gpuarray.zeros(12, "i")
    kernel("by_block")(calls, passed, block=BLOCK, grid=grid)
    with pytest.raises(BarrierTimeoutError, match=r"Different calls .*;.*;"):
        wait()
    assert not passed.get().any()


def test_value_types_are_named():
    error = Meetings(BLOCK, 4).check_refused(SUM, SUM + 1, BLOCK)
    assert "value types differ" in str(error)


@each_grid
@pytest.mark.parametrize("timeout", [30, None])
def test_different_calls_do_not_wait_for_the_deadline(timeout, grid):
    passed, split = gpuarray.zeros(12, "i"), kernel("split", timeout)
    split(SUM, SYNC, BLOCK, 0, passed, block=BLOCK, grid=grid)
    with pytest.raises(BarrierTimeoutError, match="Different calls"):
        wait(timeout=25)


def test_in_a_graph_in_a_non_blocking_stream():
    stream, passed = drv.Stream(1), gpuarray.zeros(12, "i")
    numbers = gpuarray.to_gpu(np.int32([SUM, SYNC] * 66))
    with capture() as graph:
        kernel("by_block")(numbers, passed, block=BLOCK, grid=132)
    wait()
    graph.launch(stream)
    with pytest.raises(BarrierTimeoutError, match="Different calls"):
        wait()
    numbers.fill(SUM)
    wait()
    graph.launch(stream)
    del graph
    wait()
    assert passed.get()[SUM] == passed.get().sum() == BLOCK * 132


@pytest.mark.parametrize("place", [1, 2], ids=["local", "global"])
def test_array_that_is_not_shared(place):
    memory, out, sum_at = gpuarray.zeros(2, float), gpuarray.zeros(1, float), kernel("sum_at", 30)
    sum_at(place, memory, out, block=BLOCK, grid=6)
    time.sleep(0.05)  # The kernel finds the mistake long before wait() begins.
    with pytest.raises(drv.LaunchError, match=r'sum_arrays.* of "sum_at" .* not in shared memory'):
        wait()
    assert out.get()[0] == 0
    sum_at(0, memory, out, block=BLOCK, grid=6)
    assert out.get()[0] == 6


def test_warps_that_name_different_arrays():
    out = gpuarray.zeros(1, float)
    kernel("sum_at")(3, None, out, block=BLOCK, grid=6)
    with pytest.raises(BarrierTimeoutError, match="arrays, counts or types differ"):
        wait()
    assert out.get()[0] == 0


def test_nobody_waits():
    result = run_script(
        f"""
        import pycuda.autoinit
        from mixed_calls import kernel, gpuarray
        passed = gpuarray.zeros(12, "i")
        kernel("split")({SUM}, {SYNC}, {BLOCK}, 0, passed, block={BLOCK}, grid=2)
        print(passed.get())
        """,
        check=False,
    )
    assert "makes a different call, at line" in result.stdout
    assert "device-side assert" in result.stderr
