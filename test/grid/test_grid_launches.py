"""What the launcher gives a Grid, and what wait() makes of the device's reports."""

import ctypes
import functools
import inspect
import pickle
import re
import struct
import threading
import time
from contextlib import ExitStack
from types import SimpleNamespace

import grid_kernels
import numpy as np
import pytest
from common import output
from harness import run_script
from kernels import FORMS, call, eventually, foreign_capture
from pycuda import compiler, gpuarray
from pycuda import driver as drv

from pycuda_coop import (
    ArgumentError,
    ArgumentWarning,
    BarrierTimeoutError,
    GridTooLargeError,
    LaunchConfig,
    SourceModule,
    capture,
    get_include,
    wait,
)

HEADER = "#include <pycuda_coop/grid.cuh>\nusing pycuda_coop::Grid;\n"
SOURCE = """
struct Step { int n; double dt; };
extern "C" __global__ void store(Grid grid, int *out, int value) { *out = grid.sum(value); }
__global__ void alone(const Grid grid) { grid.sync(); }
__global__ void stepper(Grid grid, char tag, Step step, float *x) { *x = step.dt + tag; }
__device__ __noinline__ void helper(Grid &grid) { grid.sync_with(0); }
__global__ void meets(Grid grid) { helper(grid); }
template <class T> __global__ void typed(Grid grid, T *x) { *x = grid.max(*x); }
__global__ void mixed(Grid grid, void (*other)()) { grid.sync_with(0), other(); }
__global__ void constant(const __grid_constant__ Grid grid) { grid.sync(); }
__global__ void second(int n, Grid grid) {}
__global__ void pointed_to(const Grid *grid) {}
"""
BARRIER, PROGRESS, TOTALS = 256, 512, 768  # Offsets in grid_control.
CONTROL_BYTES = TOTALS + 2 * 288 * 16


@functools.cache
def module():
    return SourceModule(HEADER + SOURCE)


def kernel(name="alone"):
    return module().get_function(name)


def grid_of(launch):
    """grid_arguments, of layout.h."""
    names = ["control", "meetings", "values", "host", "timeout", "half", "name", "launch"]
    fields = struct.unpack_from("5Q3I", launch.parameters[0])
    return SimpleNamespace(**dict(zip(names, fields, strict=True)))


def launched(recorder, function=None, **keywords):
    (function or kernel())(**{"block": 32, "grid": 4} | keywords)
    return grid_of(recorder.take_launch())


def words(address, count=1):
    """The recording driver's device memory is the host's."""
    return (ctypes.c_int32 * count).from_address(address)


def is_stopping(grid):
    return words(grid.host, 2)[1] != 0


def is_zeroed(grid):
    counters = words(grid.control, (grid.values - grid.control) // 4)
    return not is_stopping(grid) and not any(counters)


@pytest.mark.parametrize("form", FORMS)
def test_callers_leave_the_grid_out(recorder, form):
    out = drv.mem_alloc(4)
    call(kernel("store"), form, out, 7, grid=(3, 1, 1))
    launch = recorder.take_launch()
    assert (launch.entry, launch.grid) == ("cuLaunchCooperativeKernel", (3, 1, 1))
    assert launch.parameters[1:] == [struct.pack("P", int(out)), struct.pack("i", 7)]


def test_grid_defaults_to_max(recorder):
    kernel()(block=256)
    assert recorder.take_launch().grid == (kernel().get_max_cooperative_grid_size(256), 1, 1)
    kernel()(config=LaunchConfig(block=32, grid=2, cooperative=True))
    assert recorder.take_launch().grid == (2, 1, 1)


@pytest.mark.parametrize("grid", [20_000, 2**31 - 1])
def test_grid_that_is_too_large(grid):
    with pytest.raises(GridTooLargeError):
        kernel("meets")(block=32, grid=grid)


def test_signature_and_checks_count_as_the_caller_does(recorder):
    stepper = kernel("stepper")
    assert list(inspect.signature(stepper).parameters) == ["tag", "step", "x", "kwargs"]
    stepper(1, {"n": 2, "dt": 0.5}, None, block=1)
    assert recorder.take_launch().parameters[2] == struct.pack("id", 2, 0.5)
    with pytest.raises(ArgumentWarning, match="parameter 2 of"):
        stepper(1, (2, 0.5), gpuarray.zeros(1, np.float64), block=1)
    with pytest.raises(ArgumentError, match="takes 3 arguments, and got 2"):
        stepper(1, (2, 0.5), block=1)


def test_template(recorder):
    kernel("typed<double>")(None, block=32, grid=100)
    assert grid_of(recorder.take_launch()).half >= 800


@pytest.mark.parametrize("name", ["second", "pointed_to"])
def test_grid_must_be_first(name):
    with pytest.raises(ArgumentError, match="first parameter, by value"):
        kernel(name)


def test_grid_cannot_be_constant():
    with pytest.raises(ArgumentError, match="__grid_constant__"):
        kernel("constant")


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
        "sum_arrays(x, 4)", "reduce_arrays(x, 4, first)",
    ]  # fmt: skip
    lines = dict(enumerate(calls, 70_001))
    source = (
        HEADER
        + "__global__ void k(Grid grid, int *x) {\nauto first = [](int a, int) { return a; };\n"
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


def test_arguments_in_the_wrong_place():
    store, out = module().get_function("store"), gpuarray.empty(1, np.int32)
    for surplus in (None, 0):
        with pytest.raises(ArgumentError, match="the launcher supplies"):
            store(surplus, out, 1, block=32)
    with pytest.raises(ValueError, match=r"Pass it to pycuda_coop\.wait"):
        store(out, 1, block=32, timeout=5)
    with pytest.raises(TypeError, match="name timeout="):
        wait(5)


def test_barrier_timeout(recorder):
    function = kernel()
    assert (function.barrier_timeout, launched(recorder, function).timeout) == (30, 30 * 10**9)
    function.barrier_timeout = None
    assert (function.barrier_timeout, launched(recorder, function).timeout) == (None, 2**64 - 1)
    for bad in (0, -1, "3", True, float("nan")):
        with pytest.raises(ValueError, match="barrier_timeout"):
            function.barrier_timeout = bad


def test_room_for_sync_with_in_a_device_function(recorder):
    grid = launched(recorder, kernel("meets"), grid=1000)
    assert grid.values - grid.meetings >= 4 * 1000**2
    assert is_zeroed(grid)


def test_room_for_a_grid_that_counts_clusters(recorder):
    source = """#if __CUDACC_VER_MAJOR__ >= 13
    __global__ void __block_size__((32, 1, 1), (2, 2, 1)) k(Grid g, double *x) { *x = g.sum(*x); }
    #endif"""
    try:
        function = SourceModule(HEADER + source).get_function("k")
    except drv.LogicError:
        pytest.skip("needs nvcc 13")
    function(None, block=32, grid=50)
    assert grid_of(recorder.take_launch()).half >= 200 * 8


def test_busy_streams_share_nothing(recorder):
    streams = [drv.Stream(1) for _ in range(5)]
    with ExitStack() as stack:
        for stream in streams:
            stack.enter_context(recorder.busy(stream))
        first, again = ([launched(recorder, stream=s).control for s in streams] for _ in "12")
    assert len(set(first)) == 5
    assert first == again


def test_refused_launch_keeps_its_workspace_while_that_is_zeroed(recorder):
    streams = [drv.Stream(1) for _ in range(12)]
    with ExitStack() as stack:
        for stream in streams:
            stack.enter_context(recorder.busy(stream))
        for stream in streams[1:]:
            with pytest.raises(GridTooLargeError):
                kernel()(block=1024, grid=1000, stream=stream)
        own = launched(recorder, stream=streams[0]).control
        assert own not in [launched(recorder, stream=each).control for each in streams[1:]]


def test_sync_with_that_cannot_stop_follows_none_that_can(recorder):
    stream = drv.Stream(1)
    with recorder.busy(stream):
        first = launched(recorder, kernel("meets"), stream=stream)
        second = launched(recorder, functools.partial(kernel("mixed"), None), stream=stream)
    assert first.control != second.control


def test_workspaces_are_reused(recorder):
    def work():
        kernel()(block=32, grid=4, stream=drv.Stream(1))
        with capture() as graph:
            kernel()(block=32, grid=4)
        graph.launch()

    work()
    before = recorder.live_objects()
    for _ in range(200):
        work()
    assert recorder.live_objects() == before


def test_dependent_launches_share_nothing(recorder):
    stream, dependent = drv.Stream(1), []
    with recorder.busy(stream):
        seen = {launched(recorder, stream=stream).control}
        for _ in range(10):
            kernel()(block=32, grid=4, stream=stream, programmatic_stream_serialization=True)
            launch = recorder.take_launch()
            dependent.append(any(launch.attributes[6]))
            assert (grid_of(launch).control not in seen) == dependent[-1]
            seen.add(grid_of(launch).control)
    assert dependent == [True] * 3 + [False] * 7


def test_graphs_and_their_branches_share_nothing(recorder):
    main, graphs = drv.Stream(1), []
    for _ in range(2):
        with capture(main) as graph:
            start, ends = drv.Event().record(main), []
            for _ in range(3):
                side = drv.Stream(1)
                side.wait_for_event(start)
                kernel()(block=32, grid=4, stream=side)
                kernel()(block=32, grid=4, stream=side)
                ends.append(drv.Event().record(side))
                del side
            for end in ends:
                main.wait_for_event(end)
        graphs.append(graph)
    with recorder.busy(main):
        for graph in graphs:
            graph.launch(main)
        controls = [grid_of(launch).control for launch in recorder.take_launches()]
        del graph, graphs
        assert launched(recorder, stream=drv.Stream(1)).control not in controls
    assert (len(controls), len(set(controls))) == (12, 6)
    assert all(words(control + BARRIER)[0] == 0 for control in controls)


def test_children_that_can_overlap_share_nothing(recorder):
    main, side = drv.Stream(1), drv.Stream(1)
    with capture(main) as child:
        side.wait_for_event(drv.Event().record(main))
        for stream in (main, main, side):
            kernel()(block=32, grid=4, stream=stream)
        main.wait_for_event(drv.Event().record(side))
    with capture(main) as parent:
        side.wait_for_event(drv.Event().record(main))
        child.launch()
        child.launch(side)
        main.wait_for_event(drv.Event().record(side))
    child.launch()
    parent.launch()
    controls = [grid_of(launch).control for launch in recorder.take_launches()]
    assert [controls.index(control) for control in controls] == [0, 0, 2, 3, 3, 5, 6, 6, 8]


def test_set_argument_counts_without_the_grid(recorder):
    with capture() as graph:
        kernel("store")(None, 1, block=32, grid=4)
    graph.launch()
    before = recorder.take_launch().parameters
    graph.nodes[0].set_argument(1, 2)
    graph.launch()
    assert recorder.take_launch().parameters == [*before[:2], np.int32(2).tobytes()]
    with pytest.raises(IndexError, match="takes 2 arguments"):
        graph.nodes[0].set_argument(2, 2)


def test_loop_around_a_grid_kernel_shares_its_stop(recorder):
    flag = gpuarray.empty(1, np.int32)
    with capture() as graph, graph.while_(flag, 5):
        kernel("store")(flag, 1, block=32, grid=4)
    graph.launch()
    _, body, repeat = recorder.take_launches()
    assert grid_of(body).control == grid_of(repeat).control


def test_in_a_foreign_capture(recorder):
    stream, function = drv.Stream(1), kernel("meets")
    allocations = []
    for _ in range(3):
        with foreign_capture(stream) as counts:
            for _ in range(20):
                function(block=32, grid=2000, stream=stream)
        assert counts == [20]
        allocations.append(recorder.live_objects()["allocations"])
    assert allocations[1] == allocations[2]


def test_wait_returns_when_the_stream_has_ended(recorder):
    stream, stack = drv.Stream(1), ExitStack()
    stack.enter_context(recorder.busy(SimpleNamespace(handle=stream.handle)))
    grid = launched(recorder, stream=stream)
    threading.Timer(0.1, stack.close).start()
    wait(stream)
    assert stream.is_done()
    assert words(grid.host, 2)[:] == [0, 0]


def test_a_long_wait_polls_seldom_and_queues_only_an_event(recorder):
    stream, stack = drv.Stream(1), ExitStack()
    stack.enter_context(recorder.busy(SimpleNamespace(handle=stream.handle)))
    threading.Timer(1, stack.close).start()
    start = time.monotonic()
    wait(stream)
    seconds, calls = time.monotonic() - start, recorder.take_calls()
    assert "cuLaunchHostFunc" not in calls
    assert calls.count("cuEventQuery") < 600 + seconds / 700e-6


def as_device(recorder, stream, act, *, until_stopped=True):
    """Launches a kernel, which does `act` once it is watched. Returns its Grid."""
    stack = ExitStack()
    # The thread must not be the one to drop the stream.
    stack.enter_context(recorder.busy(stream and SimpleNamespace(handle=stream.handle)))
    grid = launched(recorder, stream=stream)

    def run():
        with stack:
            eventually(lambda: words(grid.host)[0] != 0)
            act(grid)
            eventually(lambda: is_stopping(grid) or not until_stopped)

    threading.Thread(target=run).start()
    return grid


@pytest.mark.parametrize("flags", [None, 0])
def test_timeout_stops_the_kernel_and_not_the_next(recorder, flags):
    stream = None if flags is None else drv.Stream(flags)
    as_device(recorder, stream, lambda grid: None)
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
        ([1, 9, -1, 0] + [0] * 12, (1, 2, 3), "blocks 1 to 3 did not come"),
        ([1, 9, -1, 0] * 3 + [1, 9, -1, 5], (3,), r"returned before it in block 3 \(5 in"),
        ([1, 9, 2, 0] + [0] * 12, (2,), "block 0 waits for block 2 at line 9"),
    ],
)
def test_missed_deadline(recorder, statuses, blocks, message):
    def fail(grid):
        words(grid.control + CONTROL_BYTES, 16)[:] = statuses
        host = words(grid.host, 6)
        host[3:] = 9, 4, grid.name
        host[2] += 1

    as_device(recorder, None, fail)
    with pytest.raises(BarrierTimeoutError, match=f'line 9 of "alone".*{message}') as caught:
        wait()
    error = pickle.loads(pickle.dumps(caught.value))
    assert (error.line, error.blocks, isinstance(error, drv.LaunchError)) == (9, blocks, True)
    assert is_zeroed(launched(recorder))
    wait()


def test_graph_in_two_streams(recorder):
    first, second = drv.Stream(1), drv.Stream(1)
    with capture() as graph:
        kernel()(block=32, grid=4)
    stack = ExitStack()
    stack.enter_context(recorder.busy(SimpleNamespace(handle=first.handle)))
    graph.launch(first)
    graph.launch(second)
    grid = grid_of(recorder.take_launches()[0])
    threading.Thread(target=lambda: (eventually(lambda: is_stopping(grid)), stack.close())).start()
    with pytest.raises(TimeoutError, match="were stopped"):
        wait(first, timeout=0)
    with pytest.raises(drv.LaunchError, match="another call"):
        wait(second)
    wait(second)


def test_stop_by_another_thread(recorder):
    stream, context = drv.Stream(1), drv.Context.get_current()
    grid = as_device(recorder, stream, lambda grid: None)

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


@pytest.mark.recording
def test_old_driver():
    source = HEADER + "__global__ void k(Grid grid) {}"
    script = f"""
    import pycuda.autoinit, pycuda_coop, pytest
    with pytest.raises(pycuda_coop.UnsupportedError, match="12.4"):
        pycuda_coop.SourceModule({source!r}).get_function("k")
    pycuda_coop.wait()
    """
    run_script(script, driver="11.8")
