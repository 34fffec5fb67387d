"""Whose launches a wait() or Ctrl-C stops, and what it says. These kernels end by themselves."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pycuda.autoprimaryctx
import pytest
from grid_kernels import LONG, SOURCE, check_next_launch, grid_kernel, zeros
from harness import run_script
from kernels import in_another_thread
from pycuda import driver as drv
from pycuda import gpuarray
from rescue import capped_module

from pycuda_coop import capture, wait

SMALL = {"block": 64, "grid": 4}
SHORT = 2000, 2e-4


@pytest.mark.parametrize("flags", [None, 0, 1])
@pytest.mark.parametrize("as_graph", [False, True])
def test_timeout_spares_another_thread(flags, as_graph):
    stream = None if flags is None else drv.Stream(flags)
    theirs, ours, run_long = zeros(), zeros(), grid_kernel("run_long")
    with capture() as graph:
        run_long(0, *SHORT, theirs, **SMALL)
    if as_graph:
        in_another_thread(lambda: graph.launch(stream))
    else:
        in_another_thread(lambda: run_long(0, *SHORT, theirs, stream=stream, **SMALL))
    run_long(0, *LONG, ours, **SMALL)
    with pytest.raises(TimeoutError):
        wait(timeout=0.02)
    drv.Context.synchronize()
    assert (theirs.get()[0], ours.get()[0]) == (1, 0)


def test_stop_of_a_named_stream_reaches_the_thread_that_launched():
    stream, finished, run_long = drv.Stream(1), zeros(), grid_kernel("run_long")
    with ThreadPoolExecutor(1, initializer=pycuda.autoprimaryctx.context.push) as other:
        try:
            other.submit(run_long, 0, *LONG, finished, stream=stream, **SMALL).result()
            with pytest.raises(TimeoutError, match="were stopped"):
                wait(stream, timeout=0.02)
            check_next_launch(stream)
            with pytest.raises(drv.LaunchError, match="another call"):
                other.submit(wait).result()
            other.submit(wait).result()
        finally:
            other.submit(drv.Context.pop)
    assert finished.get()[0] == 0


@pytest.mark.parametrize("way", ["launch", "graph", "plain graph", "dropped graph", "loop"])
def test_wait_includes_non_blocking_streams(way):
    stream, finished, one = drv.Stream(1), zeros(), gpuarray.to_gpu(np.int32([1]))
    run_long, plain_pause = grid_kernel("run_long"), grid_kernel("plain_pause")
    with capture() as graph:
        if way == "graph":
            run_long(0, *SHORT, finished, **SMALL)
        elif way == "loop":
            with graph.while_(lambda: one, 4):
                plain_pause(0.1, block=1)
        else:
            plain_pause(0.4, block=1)
    if way == "launch":
        run_long(0, *SHORT, finished, stream=stream, **SMALL)
    else:
        graph.launch(stream)
    if way == "dropped graph":
        del graph
    assert not stream.is_done()
    wait()
    assert stream.is_done()


def test_timeout_reaches_non_blocking_streams():
    streams, finished = [drv.Stream(1), drv.Stream(1)], zeros()
    for stream in streams:
        grid_kernel("run_long")(1, *LONG, finished, stream=stream, **SMALL)
    del streams, stream
    with pytest.raises(TimeoutError, match="were stopped"):
        wait(timeout=0.02)
    assert finished.get()[0] == 0
    check_next_launch()


TEMPORARIES = {
    "array": lambda: gpuarray.zeros(2**20, np.int32),
    "view": lambda: gpuarray.zeros(2**20, np.int32)[5:],
    "allocation": lambda: drv.mem_alloc(4),
    "managed": lambda: drv.managed_empty(1, np.int32, mem_flags=drv.mem_attach_flags.GLOBAL),
    "mapped": lambda: drv.pagelocked_empty(1, np.int32, mem_flags=drv.host_alloc_flags.DEVICEMAP),
}


@pytest.mark.parametrize("name", TEMPORARIES)
def test_timeout_with_a_temporary_argument(name):
    grid_kernel("run_long")(0, *LONG, TEMPORARIES[name](), **SMALL)
    with pytest.raises(TimeoutError, match="were stopped"):
        wait(timeout=0.05)


def test_timeout_with_a_temporary_module():
    finished = zeros()
    capped_module.__wrapped__(SOURCE).get_function("run_long")(0, *LONG, finished, **SMALL)
    with pytest.raises(TimeoutError, match="were stopped"):
        wait(timeout=0.05)


def test_temporaries_do_not_exhaust_memory():
    """Together they are three times the card's memory. None is touched but for its first word."""
    size = drv.mem_get_info()[1] // 40
    for _ in range(120):
        grid_kernel("run_long")(0, 50, 2e-4, drv.mem_alloc(size), **SMALL)
    wait()


def test_timeout_while_another_thread_frees_memory():
    """An explicit free() keeps the GIL until the kernel has ended."""
    memory, finished = drv.mem_alloc(2**24), zeros()
    grid_kernel("run_long")(0, *LONG, finished, **SMALL)
    thread = threading.Timer(0.1, in_another_thread, [memory.free, pycuda.autoprimaryctx.context])
    thread.start()
    with pytest.raises(TimeoutError, match="were stopped"):
        wait(timeout=0.4)
    thread.join()
    assert finished.get()[0] == 0


def test_timeout_while_the_progress_function_blocks():
    finished = zeros()
    grid_kernel("run_long")(0, *LONG, finished, **SMALL)
    with pytest.raises(TimeoutError, match="were stopped"):
        wait(timeout=0.4, progress=lambda *_: finished.get())
    assert finished.get()[0] == 0


def test_kernel_with_no_barrier_is_said_to_be_complete():
    finished = zeros()
    grid_kernel("run_long")(-1, 1, 0.2, finished, **SMALL)
    with pytest.raises(TimeoutError, match="ended by itself, and its results are complete"):
        wait(timeout=0.02)
    assert finished.get()[0] == 1
    check_next_launch()


@pytest.mark.parametrize("nested", [False, True])
@pytest.mark.parametrize("flags", [None, 1])
def test_timeout_stops_a_loop_of_plain_kernels(flags, nested):
    stream, count, limit = flags and drv.Stream(flags), zeros(), zeros()
    with capture() as graph, graph.while_(lambda: count < limit, 1 if nested else 20_000):
        if nested:
            with graph.while_(lambda: count < limit, 20_000):
                grid_kernel("plain_pause")(2e-4, block=1)
                count += 1
        else:
            grid_kernel("plain_pause")(2e-4, block=1)
            count += 1
    limit.fill(20_000)
    wait()
    graph.launch(stream)
    graph.launch(stream)
    with pytest.raises(TimeoutError, match="were stopped"):
        wait(timeout=0.05)
    assert count.get()[0] < 20_000
    count.fill(0), limit.fill(50)
    wait()
    graph.launch(stream)
    del graph
    wait()
    assert count.get()[0] == 50


INTERRUPTED = """
import os, signal, subprocess, time, pycuda.autoinit, pycuda_coop
from grid_kernels import LONG, check_next_launch, grid_kernel, zeros
from pycuda import compiler, driver as drv
finished, memory, run_long = zeros(), drv.mem_alloc(2**24), grid_kernel("run_long")
image = compiler.compile("__global__ void fresh() {{}}")
run_long(0, {steps}, 2e-4, finished, block=64, grid=4)
{before}
subprocess.Popen(["sh", "-c", f"sleep 0.2; kill -INT {{os.getpid()}}"])
try:
    {blocked}
    time.sleep(1)
except KeyboardInterrupt:
    print("interrupted", end=" ")
print(finished.get()[0])
pycuda_coop.wait()
check_next_launch()
"""


def interrupted(blocked, before="", steps=LONG[0]):
    result = run_script(INTERRUPTED.format(blocked=blocked, before=before, steps=steps))
    return result.stdout.strip(), "results are incomplete" in result.stderr


@pytest.mark.parametrize(
    "blocked",
    [
        "finished.get()",
        "drv.Context.synchronize()",
        "memory.free()",
        "drv.module_from_buffer(image).get_function('fresh')(block=1); finished.get()",
    ],
)
def test_interrupt_while_python_is_blocked(blocked):
    assert interrupted(blocked) == ("interrupted 0", True)


def test_interrupt_in_a_later_cell_of_jupyter():
    cells = "for each in (signal.SIG_IGN, signal.default_int_handler): signal.signal(2, each)"
    assert interrupted("finished.get()", cells) == ("interrupted 0", True)


def test_interrupt_that_python_takes_by_itself():
    assert interrupted("time.sleep(9)", steps=6000) == ("interrupted 1", False)


def test_interrupt_with_a_handler_of_the_programs():
    own = "signal.signal(signal.SIGINT, lambda *_: print('own', end=' '))"
    assert interrupted("finished.get()", own, steps=6000) == ("own 1", False)


def test_daemon_thread_in_wait_at_exit():
    result = run_script(
        """
        import atexit, threading, time, pycuda.autoinit, pycuda_coop
        atexit.register(lambda: print(finished.get()[0]))
        from grid_kernels import LONG, grid_kernel, zeros
        finished, run_long, launched = zeros(), grid_kernel("run_long"), threading.Event()

        def work():
            pycuda.autoinit.context.push()
            run_long(0, *LONG, finished, block=64, grid=4)
            pycuda_coop.wait(progress=lambda *_: launched.set())

        threading.Thread(target=work, daemon=True).start()
        launched.wait(20)
        """
    )
    assert (result.stdout, result.stderr) == ("0\n", "")


def test_wait_flushes_printf():
    result = run_script(
        """
        import pycuda.autoinit, pycuda_coop
        source = '#include <cstdio>\\n__global__ void k() { printf("kernel "); }'
        kernel = pycuda_coop.SourceModule(source).get_function("k")
        kernel(block=1)
        pycuda_coop.wait()
        print("python", flush=True)
        """
    )
    assert result.stdout == "kernel python\n"


@pytest.mark.parametrize(
    ("statement", "fault"), [("*x = 1", "illegal memory access"), ("assert(x)", "assert")]
)
@pytest.mark.parametrize("pause", [0, 0.5])
def test_fault_names_the_kernel(statement, fault, pause):
    source = f"""#include <pycuda_coop/grid.cuh>
    __global__ void faulty(pycuda_coop::Grid grid, int *x) {{ {statement}; }}"""
    result = run_script(
        f"""
        import os, time, pycuda.autoinit, pycuda_coop
        kernel = pycuda_coop.SourceModule({source!r}).get_function("faulty")
        kernel(None, block=1, grid=1)
        time.sleep({pause})
        try:
            pycuda_coop.wait()
        except pycuda.driver.Error as error:
            print(error, flush=True)
        os._exit(0)
        """
    )
    assert fault in result.stdout
    assert '"faulty"' in result.stdout
    assert "python -m pycuda_coop check" in result.stdout
