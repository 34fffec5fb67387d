"""What wait() waits for and stops, and what it makes of the device's reports."""

import ctypes
import pickle
import struct
import threading
import time

import pytest
from harness import run_script
from kernels import eventually, in_another_thread
from pycuda import driver as drv
from recorded_grids import (
    CONTROL_BYTES,
    FAILURES,
    PROGRESS,
    as_device,
    end_when_stopped,
    grid_of,
    hold,
    is_stopping,
    is_zeroed,
    kernel,
    launched,
    words,
)

from pycuda_coop import BarrierTimeoutError, capture, wait

SYNC, SYNC_WITH, SUM, SUM_ARRAYS = (collective << 28 for collective in (1, 2, 3, 8))
ABSENT = (0,) * 8


def status(signature=SYNC, line=9, *, other=(0, 0), partner=-1, fault=0, missing=0):
    """block_status, of layout.h."""
    return signature, line, *other, partner, fault, missing, 0


def failing_with(statuses):
    def fail(grid):
        flat = [word for each in statuses for word in each]
        words(grid.control + CONTROL_BYTES, len(flat))[:] = flat
        host = words(grid.host, 7)
        host[FAILURES + 1 :] = 9, len(statuses), grid.name
        host[FAILURES] += 1

    return fail


def test_wait_returns_when_the_stream_has_ended(recorder):
    stream = drv.Stream(1)
    stack = hold(recorder, stream)
    grid = launched(recorder, stream=stream)
    threading.Timer(0.1, stack.close).start()
    wait(stream)
    assert stream.is_done()
    assert words(grid.host, 2)[:] == [0, 0]


def test_a_long_wait_polls_seldom_and_queues_only_an_event(recorder):
    stream = drv.Stream(1)
    stack = hold(recorder, stream)
    threading.Timer(1, stack.close).start()
    # The queries of the brief spin at the start are as many as the machine is fast.
    spun = []
    threading.Timer(0.01, lambda: spun.extend(recorder.take_calls())).start()
    start = time.monotonic()
    wait(stream)
    seconds, calls = time.monotonic() - start, recorder.take_calls()
    assert "cuLaunchHostFunc" not in spun + calls
    assert calls.count("cuEventQuery") < 600 + seconds / 700e-6


@pytest.mark.parametrize("flags", [None, 0])
def test_timeout_stops_the_kernel_and_not_the_next(recorder, flags):
    stream = None if flags is None else drv.Stream(flags)
    as_device(recorder, stream)
    with pytest.raises(TimeoutError, match="were stopped"):
        wait(timeout=0.05)
    assert is_zeroed(launched(recorder, stream=stream))


def test_progress_bar(recorder, capsys):
    def report(grid):
        ctypes.memmove(grid.control + PROGRESS, struct.pack("qqI", 3, 8, grid.launch), 20)

    as_device(recorder, None, report, until_stopped=False)
    wait(progress=True)
    assert "3/8" in capsys.readouterr().err
    kernel()(block=32, grid=4)
    wait(progress=pytest.fail)


@pytest.mark.parametrize(
    ("statuses", "blocks", "message"),
    [
        ([status(), *[ABSENT] * 3], (1, 2, 3), "blocks 1 to 3 did not come.*over range"),
        (
            [*[status()] * 3, status(fault=1, missing=5)],
            (3,),
            r"returned before it in block 3 \(5 in.*over range",
        ),
        (
            [status(SYNC_WITH, partner=2), *[ABSENT] * 3],
            (2,),
            "block 0 waits for block 2 at line 9",
        ),
        (
            [status(SUM), status(SUM + 1), status(SYNC, 11), status(SYNC, 11)],
            (),
            r"Different .* sum\(\) at line 9 in blocks 0 to 1; sync\(\) at line 11 in blocks 2",
        ),
        ([status(SUM), *[status(SUM + 2)] * 3], (), "value types differ"),
        (
            [status(SUM, other=(SYNC, 11), fault=1, missing=5), *[status(SUM)] * 3],
            (0,),
            r"threads of block 0 call sum\(\) at line 9, and others sync\(\) at line 11",
        ),
    ],
)
def test_missed_deadline(recorder, statuses, blocks, message):
    as_device(recorder, None, failing_with(statuses))
    with pytest.raises(BarrierTimeoutError, match=f'line 9 of "alone".*{message}') as caught:
        wait()
    error = pickle.loads(pickle.dumps(caught.value))
    assert (error.line, error.blocks, isinstance(error, drv.LaunchError)) == (9, blocks, True)
    assert is_zeroed(launched(recorder))
    wait()


def test_array_that_is_not_shared(recorder):
    as_device(recorder, None, failing_with([status(SUM_ARRAYS, fault=2)] * 4))
    with pytest.raises(
        drv.LaunchError, match=r'sum_arrays\(\) at line 9 of "alone".*not in shared'
    ):
        wait()


def test_kernel_that_ends_without_seeing_the_stop(recorder):
    as_device(recorder, None, ends_early=False)
    with pytest.raises(TimeoutError, match="its results are complete"):
        wait(timeout=0.01)


@pytest.mark.parametrize("way", ["launch", "graph", "plain graph", "dropped graph"])
def test_wait_with_no_stream_includes_this_threads_other_streams(recorder, way):
    stream, memory = drv.Stream(1), drv.mem_alloc(4)
    with capture() as graph:
        kernel()(block=32, grid=4) if way == "graph" else drv.memset_d8(memory, 0, 4)
    with hold(recorder, stream) as held:
        kernel()(block=32, grid=4, stream=stream) if way == "launch" else graph.launch(stream)
        if way == "dropped graph":
            del graph
        in_another_thread(lambda: wait(timeout=0))
        threading.Timer(0.1, held.close).start()
        wait()
        assert stream.is_done()


@pytest.mark.parametrize("flags", [None, 0, 1])
def test_timeout_spares_another_thread(recorder, flags):
    stream, alone = None if flags is None else drv.Stream(flags), kernel()
    with hold(recorder, stream) as held:
        theirs = in_another_thread(lambda: launched(recorder, alone, stream=stream))
        ours = launched(recorder, alone, stream=stream)
        threading.Thread(target=end_when_stopped, args=(ours, held)).start()
        with pytest.raises(TimeoutError, match="were stopped"):
            wait(timeout=0.01)
    assert not is_stopping(theirs)


def test_timeout_spares_a_graph_that_another_thread_runs_too(recorder):
    stream = drv.Stream(1)
    with capture() as graph:
        kernel()(block=32, grid=4)
    with hold(recorder, stream):
        in_another_thread(lambda: graph.launch(stream))
        graph.launch(stream)
        with pytest.raises(TimeoutError, match="another thread only by naming their stream"):
            wait(timeout=0.01)
        assert not is_stopping(grid_of(recorder.take_launches()[0]))


def test_timeout_needs_no_gil(recorder):
    """The progress function keeps the GIL, as PyCUDA does in a free."""
    seen = []

    def report(grid):
        ctypes.memmove(grid.control + PROGRESS, struct.pack("qqI", 3, 8, grid.launch), 20)

    def keep_the_gil(*_):
        while not is_stopping(grid) and len(seen) < 100:
            seen.append(ctypes.PyDLL(None).usleep(100_000))

    grid = as_device(recorder, None, report)
    with pytest.raises(TimeoutError, match="were stopped"):
        wait(timeout=0.5, progress=keep_the_gil)
    assert len(seen) < 100


def test_launches_and_waits_ask_nothing_of_graphs_that_have_ended(recorder):
    def calls():
        kernel()(block=32, grid=4)
        wait()
        recorder.take_calls()
        kernel()(block=32, grid=4)
        wait()
        return len(recorder.take_calls())

    before, graphs = calls(), []
    for _ in range(50):
        with capture() as graph:
            kernel()(block=32, grid=4)
        graph.launch()
        graphs.append(graph)
    assert calls() <= before


@pytest.mark.parametrize("result", [700, 710])
def test_fault_names_the_last_grid_kernel(recorder, result):
    kernel()(block=32, grid=4)
    recorder.fail("cuEventQuery", result)
    with pytest.raises(drv.LogicError, match=r'last Grid kernel was "alone".*pycuda_coop check'):
        wait()


@pytest.mark.recording
@pytest.mark.parametrize("launch", ["kernel()(block=32, grid=4)", "pass"])
def test_daemon_thread_in_wait_at_exit(launch):
    result = run_script(
        f"""
        import threading, time, pycuda.autoinit, pycuda_coop
        from recorded_grids import hold, kernel
        held, is_waiting = hold(harness.recorder, None), threading.Event()

        def work():
            pycuda.autoinit.context.push()
            {launch}
            is_waiting.set()
            pycuda_coop.wait()

        class Slow:
            def __del__(self, sleep=time.sleep):
                sleep(0.1)  # The daemon thread wakes while the interpreter is exiting.

        slow = Slow()
        threading.Thread(target=work, daemon=True).start()
        is_waiting.wait()
        time.sleep(0.1)
        """
    )
    assert result.stderr == ""


def test_graph_in_two_streams(recorder):
    first, second = drv.Stream(1), drv.Stream(1)
    with capture() as graph:
        kernel()(block=32, grid=4)
    stack = hold(recorder, first)
    graph.launch(first)
    graph.launch(second)
    grid = grid_of(recorder.take_launches()[0])
    threading.Thread(target=end_when_stopped, args=(grid, stack)).start()
    with pytest.raises(TimeoutError, match="were stopped"):
        wait(first, timeout=0)
    with pytest.raises(drv.LaunchError, match="another call"):
        wait(second)
    wait(second)


def test_stop_by_another_thread(recorder):
    stream, context = drv.Stream(1), drv.Context.get_current()
    grid = as_device(recorder, stream)

    def stop():
        eventually(lambda: words(grid.host)[0] != 0)
        context.push()
        with pytest.raises(TimeoutError):
            wait(stream, timeout=0)
        context.pop()

    thread = threading.Thread(target=stop)
    thread.start()
    with pytest.raises(drv.LaunchError, match="another call"):
        wait(stream)
    thread.join()


@pytest.mark.parametrize(
    ("keywords", "error"),
    [({"timeout": -1}, ValueError), ({"timeout": "1"}, TypeError), ({"progress": 3}, TypeError)],
)
def test_bad_arguments(keywords, error):
    with pytest.raises(error, match=next(iter(keywords))):
        wait(**keywords)


def test_wait_in_a_capture():
    with pytest.raises(drv.LogicError, match="cannot be recorded"), capture():
        wait()
