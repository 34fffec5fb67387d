import copy
import functools
import gc
import pickle
import weakref

import numpy as np
import pytest
from kernels import Index, as_bytes, call, eventually, small
from pycuda import _pvt_struct, gpuarray, tools
from pycuda import driver as drv

from pycuda_coop import ArgumentError, SourceModule, capture

SEVEN = np.int32(7)


@functools.cache
def module():
    return SourceModule("""
    struct Step { int n; float *mask; };
    __global__ void typed(float *x, char tag, double scale, Step step) {}
    """)


def typed_graph():
    with capture() as graph:
        module().get_function("typed")(None, 1, 2, (3, None), block=1, cooperative=True)
    return graph


def storing(form="__call__", array=None):
    with capture() as graph:
        call(small("store"), form, array, SEVEN)
    return graph


def sent(recorder, graph):
    recorder.take_records()
    graph.launch()
    return recorder.take_launch().parameters


def test_conversions_of_a_typed_call(recorder):
    graph, x = typed_graph(), gpuarray.empty(4, np.float32)
    (node,) = graph.nodes
    address = np.uint64(x.ptr)
    node.set_argument(2, 1)
    assert sent(recorder, graph)[:3] == [bytes(8), b"\1", as_bytes(np.float64(1))]
    node.set_argument(0, x)
    node.set_argument(np.int64(1), -2)
    node.set_argument(3, {"n": 5, "mask": x})
    assert sent(recorder, graph) == [
        as_bytes(address),
        b"\xfe",
        as_bytes(np.float64(1)),
        as_bytes(np.int64(5), address),
    ]


@pytest.mark.parametrize(
    ("form", "value"), [("__call__", np.int32(9)), ("__call__", np.uint8(9)), ("prepared_call", 9)]
)
def test_conversions_of_an_untyped_call(recorder, form, value):
    graph = storing(form)
    graph.nodes[0].set_argument(1, value)
    assert sent(recorder, graph)[1] == as_bytes(np.int32(9))


@pytest.mark.parametrize(
    ("make", "index", "value", "error", "message"),
    [
        (typed_graph, 1, 1000, ArgumentError, '1 of "typed".*1000 is outside'),
        (typed_graph, 1, 0.5, ArgumentError, "0.5 is no integer"),
        (typed_graph, 0, np.zeros(4, np.float32), ArgumentError, "host"),
        (typed_graph, 3, {"n": 1}, ArgumentError, "mask"),
        (typed_graph, 0, drv.In(np.zeros(4, np.float32)), drv.LogicError, r"In\(\.\.\.\)"),
        (typed_graph, 4, 0, IndexError, "takes 4 arguments"),
        (typed_graph, -1, 0, IndexError, "count from 0"),
        (typed_graph, "scale", 0, TypeError, "index, not the name"),
        (storing, 1, 3, ArgumentError, "a Python int has no size"),
        (storing, 1, np.float64(3), ArgumentError, "has 4 bytes"),
        (lambda: storing("prepared_call"), 1, 0.5, _pvt_struct.error, '1 of "store"'),
    ],
)
def test_refused_value_changes_nothing(recorder, make, index, value, error, message):
    graph = make()
    before = sent(recorder, graph)
    with pytest.raises(error, match=message):
        graph.nodes[0].set_argument(index, value)
    assert sent(recorder, graph) == before


def test_arrays_are_checked():
    graph = typed_graph()
    with pytest.raises(ArgumentError, match="float64"):
        graph.nodes[0].set_argument(0, gpuarray.empty(4, np.float64))


def test_failure_in_the_driver_changes_nothing(recorder):
    graph = storing()
    recorder.fail("cuGraphExecKernelNodeSetParams", 1)
    with pytest.raises(drv.LogicError, match="cuGraphExecKernelNodeSetParams"):
        graph.nodes[0].set_argument(1, np.int32(1))
    graph.nodes[0].set_argument(0, None)
    assert sent(recorder, graph)[1] == as_bytes(SEVEN)


def test_each_array_is_held_until_its_launches_end(recorder):
    pool, stream, graph = tools.DeviceMemoryPool(), drv.Stream(1), storing()
    with recorder.busy(stream):
        for count in range(1, 4):
            graph.nodes[0].set_argument(0, gpuarray.empty(4, np.int32, pool.allocate)[1:])
            graph.launch(stream)
            assert pool.active_blocks == count
    eventually(lambda: pool.active_blocks == 1)
    with recorder.busy(stream):
        graph.launch(stream)
        del graph
        assert pool.active_blocks == 1
    eventually(lambda: pool.active_blocks == 0)


def test_array_in_a_struct_is_held():
    graph, mask = typed_graph(), gpuarray.empty(4, np.float32)
    memory = weakref.ref(mask.gpudata)
    graph.nodes[0].set_argument(3, (1, mask))
    del mask
    assert memory() is not None


@pytest.mark.parametrize("launches", [1, 2], ids=["in place", "rebuilt"])
def test_after_an_update(recorder, launches):
    graph = storing()
    (old,) = graph.nodes
    old.set_argument(1, np.int32(1))
    with graph.update():
        for _ in range(launches):
            small("store")(None, np.int32(2), block=1)
    with pytest.raises(drv.LogicError, match=r"take it from graph\.nodes again"):
        old.set_argument(1, np.int32(3))
    graph.nodes[-1].set_argument(1, np.int32(4))
    graph.launch()
    values = [launch.parameters[1][0] for launch in recorder.take_launches()]
    assert values == [2, 4][-launches:]


def test_after_an_update_that_has_failed(recorder):
    graph = storing()
    graph.nodes[0].set_argument(0, np.uint64(8))
    recorder.fail("cuGraphInstantiateWithFlags", 2)
    with pytest.raises(drv.MemoryError), graph.update():
        pass
    graph.nodes[0].set_argument(1, np.int32(2))
    assert sent(recorder, graph) == [as_bytes(np.uint64(8)), as_bytes(np.int32(2))]


def test_update_during_the_conversion(recorder):
    graph = storing("prepared_call")

    def update():
        with graph.update():
            small("store")(None, np.int32(2), block=1)
        return 5

    with pytest.raises(drv.LogicError, match="updated during"):
        graph.nodes[0].set_argument(1, Index(update))
    assert sent(recorder, graph)[1][0] == 2


def test_node_without_its_graph():
    graph = storing()
    (node,) = graph.nodes
    node.set_argument(1, SEVEN)
    copies = [pickle.loads(pickle.dumps(node)), copy.deepcopy(node)]
    del graph
    gc.collect()
    for each in (node, *copies):
        assert each.name == "store"
        with pytest.raises(drv.LogicError, match="dropped"):
            each.set_argument(1, SEVEN)


def test_node_that_is_no_kernel():
    with capture() as graph:
        gpuarray.empty(1, np.int32).copy()
    with pytest.raises(drv.LogicError, match=r'needs a kernel .* not "memcpy"'):
        graph.nodes[0].set_argument(0, None)
