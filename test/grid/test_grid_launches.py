"""What the launcher gives a Grid."""

import functools
import inspect
import re
import struct
from contextlib import ExitStack

import numpy as np
import pytest
from harness import run_script
from kernels import FORMS, call, foreign_capture, pycuda_alone
from pycuda import compiler, gpuarray
from pycuda import driver as drv
from recorded_grids import BARRIER, HEADER, grid_of, is_zeroed, kernel, launched, module, words

from pycuda_coop import (
    ArgumentError,
    GridTooLargeError,
    LaunchConfig,
    SourceModule,
    capture,
    wait,
)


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
    with pytest.raises(ArgumentError, match="parameter 2 of"):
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
    assert grid.values - grid.neighbour_counters >= 4 * 1000**2
    assert is_zeroed(grid)


def test_room_for_a_grid_that_counts_clusters(recorder):
    source = """
    __global__ void __block_size__((32, 1, 1), (2, 2, 1)) k(Grid g, double *x) { *x = g.sum(*x); }
    """
    if int(re.search(r"release (\d+)", compiler.get_nvcc_version("nvcc"))[1]) < 13:
        pytest.skip("needs nvcc 13")
    function = SourceModule(HEADER + source).get_function("k")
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
        overlapping = {launched(recorder, stream=stream).control}
        for _ in range(10):
            kernel()(block=32, grid=4, stream=stream, programmatic_stream_serialization=True)
            launch = recorder.take_launch()
            dependent.append(any(launch.attributes[6]))
            if not dependent[-1]:
                overlapping.clear()  # This launch starts once they have all ended.
            assert grid_of(launch).control not in overlapping
            overlapping.add(grid_of(launch).control)
    assert dependent == [True, True, True, False] * 2 + [True, True]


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


def test_loop_of_plain_kernels_has_no_cooperative_launch(recorder):
    """Under MPS, CUDA allows none in a body."""
    flag = gpuarray.empty(1, np.int32)
    with capture() as graph:
        kernel()(block=32, grid=4)
        with graph.while_(flag, 5):
            flag.fill(0)
    graph.launch()
    cooperative = [
        launch.entry == "cuLaunchCooperativeKernel" for launch in recorder.take_launches()
    ]
    assert cooperative[0]
    assert len(cooperative) > 2
    assert not any(cooperative[1:])


@pytest.mark.parametrize(("name", "most_bytes"), [("alone", 3000), ("meets", 8000)])
def test_workspace_of_a_small_grid_is_small(recorder, name, most_bytes):
    """In a context of its own, which has no larger one to spare."""
    context = drv.Device(0).make_context()
    try:
        function = module.__wrapped__().get_function(name)
        control = launched(recorder, function).control
        assert drv.mem_get_address_range(control)[1] < most_bytes
    finally:
        context.detach()


@pytest.mark.parametrize("form", FORMS)
def test_launch_after_uninstall(form):
    store, out = kernel("store"), drv.mem_alloc(4)
    with pycuda_alone(), pytest.raises(drv.LogicError, match=r"Call pycuda_coop\.install"):
        call(store, form, out, np.int32(7))


def test_deprecated_launch():
    with pytest.raises(drv.LogicError, match="has a Grid parameter"):
        kernel().launch_grid(1, 1)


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
