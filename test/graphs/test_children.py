"""Graph.launch() in another capture."""

import weakref

import numpy as np
import pytest
from kernels import small
from pycuda import driver as drv
from pycuda import gpuarray

from pycuda_coop import UnsupportedError, capture


def storing(value, array=None):
    with capture() as graph:
        small("store")(array, np.int32(value), block=1, cooperative=True)
    return graph


def values_of(recorder, graph):
    recorder.take_records()
    graph.launch()
    return [int.from_bytes(each.parameters[1], "little") for each in recorder.take_launches()]


def test_structure():
    child = storing(1)
    with capture() as middle:
        child.launch()
    with capture() as graph:
        small("nothing")(block=1)
        middle.launch()
        small("nothing")(block=1)
    assert [node.kind for node in graph.nodes] == ["kernel", "graph", "kernel"]
    assert len(graph.edges) == 2
    (kernel,) = graph.nodes[1].body[0].body
    assert (kernel.name, kernel.config) == ("store", child.nodes[0].config)
    assert graph.to_dot().count("subgraph") == 2


def test_empty_child_is_left_out():
    with capture() as child:
        pass
    with capture() as graph:
        child.launch()
    assert graph.nodes == ()


def test_child_is_a_copy_as_of_the_call(recorder):
    child = storing(1)
    with capture() as graph:
        child.launch()
        child.nodes[0].set_argument(1, np.int32(2))
        child.launch()
    assert recorder.take_launches() == []
    child.nodes[0].set_argument(1, np.int32(3))
    assert values_of(recorder, graph) == [1, 2]
    graph.nodes[0].body[0].set_argument(1, np.int32(4))
    assert (values_of(recorder, graph), values_of(recorder, child)) == ([4, 2], [3])


def test_graph_as_a_child_in_its_own_update(recorder):
    graph = storing(1)
    with graph.update():
        graph.launch()
        graph.launch()
    assert values_of(recorder, graph) == [1, 1]


@pytest.mark.parametrize("is_set_later", [False, True])
def test_parent_holds_the_childs_arguments(is_set_later):
    array = gpuarray.empty(1, np.int32)
    memory, child = weakref.ref(array.gpudata), storing(1, None if is_set_later else array)
    if is_set_later:
        child.nodes[0].set_argument(0, array)
    with capture() as graph:
        child.launch()
    del child, array
    assert memory() is not None
    del graph
    assert memory() is None


def test_launch_in_an_unrelated_stream_is_refused():
    child, other = storing(1, gpuarray.empty(1, np.int32)), drv.Stream()
    with capture() as graph, pytest.raises(drv.LogicError, match="not be recorded"):
        child.launch(other)
    assert graph.nodes == ()


def test_what_cannot_be_a_child():
    with capture() as updatable:
        small("nothing")(block=1, device_updatable_kernel_node=True)
    with pytest.raises(UnsupportedError, match="device_updatable_kernel_node"), capture():
        updatable.launch()
    with pytest.raises(drv.LogicError, match="empty"), capture() as graph:
        graph.launch()
