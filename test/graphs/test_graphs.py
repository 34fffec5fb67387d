import gc
import re
import threading
import weakref

import numpy as np
import pytest
from attribute_cases import untimed_event
from harness import run_script
from kernels import call, pycuda_alone, small
from pycuda import driver as drv
from pycuda import gpuarray

from pycuda_coop import LaunchConfig, ProgrammaticEvent, UnsupportedError, capture

SEVEN = np.int32(7)


def edges_of(graph):
    return {
        (graph.nodes.index(e.source), graph.nodes.index(e.target), e.programmatic)
        for e in graph.edges
    }


def test_nodes_edges_and_dot():
    out, stream = drv.mem_alloc(4), drv.Stream()
    with capture(stream) as graph:
        small("store")(out, SEVEN, block=(4, 2), grid=3, shared=16, cooperative=True, stream=stream)
        drv.memset_d32_async(out, 0, 1, stream)
        call(small("add"), "prepared_call", out, SEVEN)
    assert [(node.kind, node.name) for node in graph.nodes] == [
        ("kernel", "store"),
        ("memset", "memset"),
        ("kernel", "add"),
    ]
    assert [node.config for node in graph.nodes] == [
        LaunchConfig(block=(4, 2), grid=3, shared=16, cooperative=True),
        None,
        LaunchConfig(block=1),
    ]
    assert edges_of(graph) == {(0, 1, False), (1, 2, False)}
    dot = graph.to_dot()
    assert all(part in dot for part in ("digraph {", '"store\\ngrid=(3, 1, 1)', "n1 -> n2;"))


def test_empty_graph():
    with capture() as graph:
        pass
    graph.launch()
    assert graph.nodes == graph.edges == ()


def test_nothing_runs_until_the_launch(recorder):
    stream = drv.Stream()
    with capture() as graph:
        small("store")(None, SEVEN, block=1)
    assert recorder.take_launches() == []
    graph.launch(stream)
    replay, launch = recorder.take_records()
    assert (replay.entry, replay.stream, launch.kernel) == ("cuGraphLaunch", stream.handle, "store")


def test_fork_and_join():
    kernel, main, side = small("nothing"), drv.Stream(), drv.Stream()
    with capture(main) as graph:
        kernel(block=1)
        side.wait_for_event(drv.Event().record(main))
        kernel(block=2, stream=side)
        kernel(block=3)
        main.wait_for_event(drv.Event().record(side))
        kernel(block=4)
    assert [node.config.block[0] for node in graph.nodes] == [1, 2, 3, 4]
    assert edges_of(graph) == {(0, 1, False), (0, 2, False), (1, 3, False), (2, 3, False)}


def test_fork_without_join():
    kernel, main, side = small("nothing"), drv.Stream(), drv.Stream()

    def block():
        with capture(main):
            side.wait_for_event(drv.Event().record(main))
            kernel(block=1, stream=side)

    with pytest.raises(drv.LogicError, match="not joined"):
        block()
    for stream in (main, side, None):
        kernel(block=1, stream=stream)


@pytest.mark.usefixtures("hopper")
def test_dependent_launch_is_a_programmatic_edge():
    kernel = small("nothing")
    with capture() as graph:
        for dependent in (False, True, False):
            kernel(block=1, programmatic_stream_serialization=dependent)
    assert edges_of(graph) == {(0, 1, True), (1, 2, False)}
    assert 'n0 -> n1 [style=dashed, label="programmatic"]' in graph.to_dot()


@pytest.mark.usefixtures("hopper")
@pytest.mark.parametrize("at_start", [False, True])
def test_programmatic_event_is_a_programmatic_edge(at_start):
    kernel, main, side, event = small("nothing"), drv.Stream(), drv.Stream(), untimed_event()
    with capture(main) as graph:
        kernel(block=1, programmatic_event=ProgrammaticEvent(event, at_start))
        side.wait_for_event(event)
        kernel(block=1, stream=side)
        main.wait_for_event(drv.Event().record(side))
    assert edges_of(graph) == {(0, 1, True)}


def test_update_in_place_and_with_another_shape(recorder):
    store = small("store")

    def replay():
        recorder.take_records()
        graph.launch()
        replayed, *launches = recorder.take_records()
        return replayed.object, [
            int.from_bytes(launch.parameters[1], "little") for launch in launches
        ]

    with capture() as graph:
        store(None, np.int32(1), block=1)
    executable, _ = replay()
    with graph.update():
        store(None, np.int32(2), block=8)
    assert replay() == (executable, [2])
    assert graph.nodes[0].config.block == (8, 1, 1)

    with graph.update():
        store(None, np.int32(3), block=1)
        store(None, np.int32(4), block=1)
    assert replay()[1] == [3, 4]

    with pytest.raises(KeyError), graph.update():
        raise KeyError
    assert replay()[1] == [3, 4]


def test_device_updatable_node():
    with capture() as graph:
        small("nothing")(block=1)
        small("nothing")(block=1, device_updatable_kernel_node=True)
    assert graph.nodes[0].device_handle is None
    assert graph.nodes[1].device_handle > 0
    graph.launch()
    with pytest.raises(UnsupportedError, match="device_updatable_kernel_node"), graph.update():
        pass


def test_device_updatable_graph_is_uploaded(recorder):
    with capture():
        small("nothing")(block=1, device_updatable_kernel_node=True)
    assert "cuGraphUpload" in recorder.take_calls()


def test_keeps_its_objects_alive_and_then_lets_go():
    array, store = gpuarray.empty(1, np.int32), small("store")
    references = [weakref.ref(array), weakref.ref(store)]
    with capture() as graph:
        store(array, SEVEN, block=1)
        del array, store
        gc.collect()
    assert all(reference() is not None for reference in references)
    with graph.update():
        small("nothing")(block=1)
    assert all(reference() is None for reference in references)


def test_keeps_the_memory_that_an_array_had():
    array = gpuarray.empty(1, np.int32)
    memory = weakref.ref(array.gpudata)
    with capture() as graph:
        small("store")(array, SEVEN, block=1)
    array.gpudata = drv.mem_alloc(4)
    assert memory() is not None
    del graph
    assert memory() is None


def test_capture_needs_the_plugin():
    with pycuda_alone(), pytest.raises(drv.LogicError, match=r"install\(\)"), capture():
        pass


def test_garbage_collection_in_mid_capture():
    kernel = small("nothing")
    with capture() as earlier:
        small("store")(gpuarray.empty(1, np.int32), SEVEN, block=1)
    garbage = [earlier, drv.mem_alloc(1 << 20), small("add"), drv.Stream(), drv.Event()]
    garbage.append(garbage)
    del earlier
    with capture() as graph:
        kernel(block=1)
        del garbage
        gc.collect()
        kernel(block=1)
    graph.launch()
    assert len(graph.nodes) == 2


def test_exception_in_the_block():
    kernel, stream = small("nothing"), drv.Stream()

    def block():
        with capture(stream) as graph:
            graphs.append(graph)
            kernel(block=1)
            raise KeyError("mine")

    graphs = []
    with pytest.raises(KeyError, match="mine"):
        block()
    kernel(block=1, stream=stream)
    stream.synchronize()
    with pytest.raises(drv.LogicError, match="empty"):
        graphs[0].launch()


@pytest.mark.parametrize(
    ("attempt", "name"),
    [
        (lambda store, x: store(drv.Out(np.zeros(1)), SEVEN, block=1), r"Out\(\.\.\.\)"),
        (lambda store, x: store(drv.In(np.zeros(1)), SEVEN, block=1), r"In\(\.\.\.\)"),
        (lambda store, x: store(x, SEVEN, block=1, time_kernel=True), "time_kernel=True"),
        (lambda store, x: call(store, "prepared_timed_call", x, SEVEN), "prepared_timed_call"),
        (lambda store, x: x.get(), r"cuMemcpyDtoH.*memcpy_dtoh cannot be .*get_async\(\)"),
        (lambda store, x: x.set(np.zeros(1, np.int32)), r"cuMemcpyHtoD.*set_async\(\)"),
        (lambda store, x: drv.Event().record(), "cuEventRecord.*Pass it the captured stream"),
        (lambda store, x: drv.Context.synchronize(), "cuCtxSynchronize.*after graph.launch"),
        (lambda store, x: capture().__enter__(), "cannot be nested"),
    ],
)
def test_what_cannot_be_recorded_fails_by_name(attempt, name):
    store, x = small("store"), gpuarray.empty(1, np.int32)
    with pytest.raises(drv.LogicError, match=name), capture():
        attempt(store, x)
    store(x, SEVEN, block=1)


def test_swallowed_failure_spoils_the_graph():
    x = gpuarray.empty(1, np.int32)
    with (
        pytest.raises(drv.LogicError, match="No graph was made"),
        capture(),
        pytest.raises(drv.LogicError),
    ):
        x.get()


def test_launch_in_an_unrelated_stream_is_refused():
    kernel, other = small("nothing"), drv.Stream()
    with capture() as graph, pytest.raises(drv.LogicError, match="not be recorded"):
        kernel(block=1, stream=other)
    assert graph.nodes == ()


def test_other_threads_are_not_recorded():
    kernel, context, graphs = small("nothing"), drv.Context.get_current(), []

    def elsewhere():
        context.push()
        try:
            kernel(block=2)
            with capture(drv.Stream(1)) as own:
                kernel(block=3)
            graphs.append([node.config.block[0] for node in own.nodes])
            del own
        finally:
            context.pop()

    gc.collect()  # PyCUDA cannot free its objects in another thread.
    with capture(drv.Stream(1)) as graph:
        thread = threading.Thread(target=elsewhere)
        thread.start()
        thread.join()
        kernel(block=1)
    assert ([node.config.block[0] for node in graph.nodes], graphs) == ([1], [[3]])


def test_a_copy_in_another_thread_is_named_as_the_cause():
    kernel, context, errors = small("nothing"), drv.Context.get_current(), []
    x = gpuarray.empty(1, np.int32)

    def elsewhere():
        context.push()
        with pytest.raises(drv.LogicError) as caught:
            x.get()
        errors.append(str(caught.value))
        context.pop()

    def block(launches_again):
        with capture():
            thread = threading.Thread(target=elsewhere)
            thread.start()
            thread.join()
            if launches_again:
                kernel(block=1)

    gc.collect()  # PyCUDA cannot free its objects in another thread.
    cause = r"one thread called memcpy_dtoh while another was capturing.*capture\(Stream\(1\)\)"
    for launches_again in (False, True):
        with pytest.raises(drv.LogicError, match=cause):
            block(launches_again)
        assert re.search(cause, errors.pop())


def test_kernel_of_another_library():
    kernel, stream = small("nothing"), drv.Stream()
    with capture(stream) as graph, pycuda_alone():
        kernel(block=(1, 1, 1), stream=stream)
    assert [node.name for node in graph.nodes] == ["nothing"]


def test_launch_takes_only_a_stream():
    with capture() as graph:
        pass
    graph.launch(stream=drv.Stream())
    for arguments, keywords in [((None, None), {}), ((), {"queue": None}), (("x",), {})]:
        with pytest.raises(TypeError, match="stream"):
            graph.launch(*arguments, **keywords)


def test_graph_outlives_its_context():
    result = run_script("""
        import numpy as np, pycuda.driver as drv, pycuda_coop, pytest
        from kernels import small
        drv.init()
        with pytest.raises(drv.LogicError, match="no current CUDA context"), pycuda_coop.capture():
            pass
        context = drv.Device(0).make_context()
        graphs = []
        for _ in range(3):
            with pycuda_coop.capture() as graph:
                small("store")(drv.mem_alloc(4), np.int32(1), block=1)
            graph.launch()
            graphs.append(graph)
        context.pop()
        del graphs[0]
        context.push()
        context.detach()
        del graphs[0]
        with pytest.raises(drv.LogicError, match="detached"):
            graph.launch()
    """)
    assert result.stderr == ""
