"""The structure and the errors of conditional nodes. test/gpu/ has what they compute."""

import contextlib
import gc
import weakref

import numpy as np
import pytest
from harness import run_script
from kernels import small
from pycuda import driver as drv
from pycuda import gpuarray

from pycuda_coop import UnsupportedError, capture


@pytest.fixture
def flag():
    return gpuarray.to_gpu(np.zeros(1, np.int32))


def outline(nodes):
    return [
        (node.name, outline(node.body)) if node.kind != "kernel" else node.name for node in nodes
    ]


def test_nodes_edges_and_dot(flag):
    store, add, nothing = small("store"), small("add"), small("nothing")
    with capture() as graph:
        nothing(block=1)
        with graph.while_(flag, 3):
            add(flag, np.int32(1), block=1, cooperative=True)
            with graph.if_(flag):
                store(flag, np.int32(1), block=1)
            with graph.else_():
                flag.copy()
        nothing(block=2)
    body = ["add", ("if", ["store"]), ("else", [("memcpy", [])])]
    assert outline(graph.nodes) == ["nothing", ("while", body), "nothing"]
    assert graph.nodes[1].kind == "conditional"
    assert graph.nodes[1].body[0].config.cooperative
    assert sorted((edge.source.name, edge.target.name) for edge in graph.edges) == [
        ("add", "if"),
        ("if", "else"),
        ("nothing", "while"),
        ("while", "nothing"),
    ]
    dot = graph.to_dot()
    assert (dot.count("subgraph cluster_"), dot.count("->"), dot.count("label=")) == (3, 4, 8)


def test_function_is_recorded_before_the_loop_and_after_each_turn(flag):
    def condition():
        small("store")(flag, np.int32(0), block=1)
        return flag

    with capture() as graph, graph.while_(condition, max_iterations=5):
        small("nothing")(block=1)
    assert outline(graph.nodes) == ["store", ("while", ["nothing", "store"])]


def test_empty_bodies(flag):
    with capture() as graph:
        with graph.if_(flag):
            pass
        with graph.else_(), graph.while_(lambda: flag, 2):
            pass
    graph.launch()
    assert outline(graph.nodes) == [("if", []), ("else", [("while", [])])]


def test_driver_gets_no_empty_body(recorder, flag):
    with capture() as graph, graph.if_(flag):
        pass
    graph.launch()
    assert len(recorder.take_launches()) == 2


def test_named_stream_and_forks_go_into_the_body(flag):
    kernel, main, side = small("nothing"), drv.Stream(1), drv.Stream(1)
    with capture(main) as graph:
        for _ in range(2):
            with graph.if_(flag):
                side.wait_for_event(drv.Event().record(main))
                kernel(block=1, stream=main)
                kernel(block=1, stream=side)
                main.wait_for_event(drv.Event().record(side))
    assert outline(graph.nodes) == [("if", ["nothing", "nothing"])] * 2
    assert len(graph.edges) == 1


def test_update(flag):
    with capture() as graph, graph.if_(flag):
        small("store")(flag, np.int32(1), block=1)
    graph.launch()
    with graph.update(), graph.while_(flag, 2):
        small("add")(flag, np.int32(1), block=1)
    graph.launch()
    assert outline(graph.nodes) == [("while", ["add"])]


def test_graph_holds_its_conditions():
    flag = gpuarray.to_gpu(np.zeros(1))
    memory = weakref.ref(flag.gpudata)
    with capture() as graph, graph.if_(flag[:1]):
        del flag
    assert memory() is not None
    del graph
    assert memory() is None


def test_harmless_rebinding_is_silent():
    r, norm = gpuarray.empty(4, np.float32), gpuarray.empty(1, np.float32)
    with capture() as graph, graph.while_(lambda: norm > r[0], 5):
        r *= 0.5
        r = r.reshape(4)
        norm = r[:1] * 2
    assert len(graph.nodes[-1].body) == 3


def test_uncaught_error_in_a_body_ends_the_process_normally():
    result = run_script(
        """
        import numpy as np, pycuda.autoinit, pycuda.gpuarray, pycuda_coop
        flag = pycuda.gpuarray.to_gpu(np.ones(1))
        with pycuda_coop.capture() as graph, graph.if_(flag):
            flag.get()
        """,
        check=False,
    )
    assert result.returncode == 1
    assert "memcpy_dtoh cannot be recorded" in result.stderr.splitlines()[-1]


@pytest.mark.parametrize(
    ("condition", "error", "message"),
    [
        (lambda: True, TypeError, "got bool. A value on the host is fixed"),
        (lambda: None, TypeError, "got NoneType"),
        (lambda: np.ones(1), TypeError, "got ndarray"),
        (lambda: gpuarray.empty(2, np.int32), ValueError, "this one has 2"),
        (lambda: gpuarray.empty(0, np.int32), ValueError, "this one has 0"),
        (lambda: gpuarray.empty(1, np.complex64), TypeError, "not complex64"),
    ],
)
def test_wrong_conditions(condition, error, message):
    for given in (condition, condition()):
        with pytest.raises(error, match=message), capture() as graph, graph.if_(given):
            pass
        with pytest.raises(error, match=message), capture() as graph, graph.while_(given, 1):
            pass


@pytest.mark.parametrize(
    ("count", "error"),
    [(-1, ValueError), (2**64, ValueError), (1e4, TypeError), (None, TypeError), (True, TypeError)],
)
def test_wrong_max_iterations(flag, count, error):
    with capture() as graph, pytest.raises(error, match="max_iterations"):
        graph.while_(flag, count)


def test_else_must_follow_its_if(flag):
    def nothing(graph):
        pass

    def work_between(graph):
        with graph.if_(flag):
            pass
        flag.copy()

    def second_else(graph):
        with graph.if_(flag):
            pass
        with graph.else_():
            pass

    def inner_if(graph):
        with graph.while_(lambda: flag, 1), graph.if_(flag):
            pass

    def block(before):
        with capture() as graph:
            before(graph)
            with graph.else_():
                pass

    for before in (nothing, work_between, second_else, inner_if):
        with pytest.raises(drv.LogicError, match="directly follow"):
            block(before)


def test_body_needs_its_graphs_capture(flag):
    with capture() as graph:
        pass
    with pytest.raises(drv.LogicError, match="only inside this graph's capture"):
        graph.if_(flag)
    with capture(), pytest.raises(drv.LogicError, match="only inside this graph's capture"):
        graph.while_(flag, 1)


def test_forgotten_with(flag):
    with pytest.raises(drv.LogicError, match="`with` is missing"), capture() as graph:
        graph.if_(flag)


def test_conditional_cannot_be_in_a_child(flag):
    with capture() as child, child.if_(flag):
        pass
    with pytest.raises(UnsupportedError, match="cannot be the child"), capture():
        child.launch()


@pytest.mark.parametrize("is_caught_inside", [False, True])
def test_exception_in_a_body(flag, is_caught_inside):
    kernel, stream = small("nothing"), drv.Stream()

    def block():
        with capture(stream) as graph:
            with contextlib.suppress(*[KeyError] * is_caught_inside):  # noqa: SIM117
                with graph.while_(flag, 3), graph.if_(flag):
                    kernel(block=1)
                    raise KeyError
            kernel(block=1)

    with pytest.raises(drv.LogicError if is_caught_inside else KeyError):
        block()
    with capture(stream) as graph:
        kernel(block=1)
    graph.launch(stream)


def test_running_loop_keeps_its_counter(recorder, flag):
    def counter_of_a_dropped_loop():
        with capture() as graph, graph.while_(lambda: flag, 3):
            graph.itself = graph
        graph.launch(stream)
        del graph
        gc.collect()
        return recorder.take_launches()[0].parameters[5]

    stream = drv.Stream(1)
    with recorder.busy(stream):
        assert counter_of_a_dropped_loop() != counter_of_a_dropped_loop()


def test_all_is_released(recorder, flag):
    def block(error):
        with capture() as graph, graph.while_(lambda: flag > 0, 3), graph.if_(flag):
            flag.copy()
            if error:
                raise error

    block(None)
    gc.collect()
    before = recorder.live_objects()
    block(None)
    with contextlib.suppress(KeyError):
        block(KeyError)
    gc.collect()
    assert recorder.live_objects() == before


@pytest.mark.parametrize(
    ("block", "message"),
    [
        ("with graph.if_(flag): flag.get()", "memcpy_dtoh cannot be recorded"),
        ("with graph.if_(flag), graph.if_(flag): flag.get()", "memcpy_dtoh cannot be recorded"),
        (
            "with graph.if_(flag), suppress(drv.Error): flag.get()",
            "end of if_.*: memcpy_dtoh cannot",
        ),
        ("with graph.if_(flag): fork()", r"at the end of if_\(\): a forked stream was not joined"),
        ("with graph.if_(fork): pass", r"at the start of if_\(\): a forked stream was not joined"),
    ],
)
def test_driver_fails_the_capture_in_a_body(block, message):
    """The driver then destroys the body, under the graph that owns it."""
    run_script(f"""
        import gc, numpy as np, pycuda.autoinit, pycuda.driver as drv, pycuda_coop, pytest
        from contextlib import suppress
        from kernels import small
        from pycuda import gpuarray
        flag, kernel = gpuarray.to_gpu(np.ones(1, np.int32)), small("nothing")
        main, side = drv.Stream(), drv.Stream()

        def fork():
            side.wait_for_event(drv.Event().record(main))
            kernel(block=1, stream=side)
            return flag

        for _ in range(3):
            with pytest.raises(drv.LogicError, match={message!r}):
                with pycuda_coop.capture(main) as graph:
                    {block}
            gc.collect()
            with pycuda_coop.capture(main) as graph, graph.if_(flag):
                kernel(block=1)
            graph.launch(side)
            assert flag.get() == 1
    """)
