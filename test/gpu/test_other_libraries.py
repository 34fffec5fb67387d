import numpy as np
import pytest
from kernels import call, small

from pycuda_coop import ArgumentError, SourceModule, capture

SLOW = """
extern "C" __global__ void slow_store(int *out, int value) {
  for (const long long start = clock64(); clock64() - start < 20000000;) {}
  *out = value;
}"""
FIVE = np.int32(5)
each_form = pytest.mark.parametrize("form", ["__call__", "prepared_async_call"])


class OnlyDLPack:
    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


each_protocol = pytest.mark.parametrize("wrap", [lambda array: array, OnlyDLPack])


@each_form
@each_protocol
@pytest.mark.parametrize("default_stream", [False, True])
def test_torch(form, wrap, default_stream):
    torch = pytest.importorskip("torch")
    stream = torch.cuda.default_stream() if default_stream else torch.cuda.Stream()
    with torch.cuda.stream(stream):
        x = torch.arange(4, dtype=torch.int32, device="cuda")
        call(small("add"), form, wrap(x[2:3]), FIVE, stream=stream, cooperative=True)
        assert x.tolist() == [0, 1, 7, 3]


@each_form
def test_torch_tensor_on_the_host(form):
    torch = pytest.importorskip("torch")
    with pytest.raises(ArgumentError, match="Tensor in host memory"):
        call(small("add"), form, torch.zeros(1, dtype=torch.int32), FIVE)


@each_form
@each_protocol
@pytest.mark.parametrize("default_stream", [False, True])
def test_cupy(form, wrap, default_stream):
    cupy = pytest.importorskip("cupy")
    with cupy.cuda.Stream.null if default_stream else cupy.cuda.Stream(non_blocking=True) as stream:
        x = cupy.arange(4, dtype=cupy.int32)
        call(small("add"), form, wrap(x[2:]), FIVE, stream=stream, cooperative=True)
        assert x.tolist() == [0, 1, 7, 3]


@each_protocol
def test_launch_waits_for_the_producers_stream(wrap):
    cupy = pytest.importorskip("cupy")
    slow_store, add = SourceModule(SLOW).get_function("slow_store"), small("add")
    ours = cupy.cuda.Stream(non_blocking=True)
    with cupy.cuda.Stream(non_blocking=True) as theirs:
        x = cupy.zeros(1, cupy.int32)
        slow_store(x, 100, block=1, stream=theirs)
        add(wrap(x), FIVE, block=1, stream=ours)
        ours.synchronize()
        assert x.tolist() == [105]


def test_producer_waits_for_the_launch():
    cupy = pytest.importorskip("cupy")
    slow_store, ours = (
        SourceModule(SLOW).get_function("slow_store"),
        cupy.cuda.Stream(non_blocking=True),
    )
    with cupy.cuda.Stream(non_blocking=True):
        x = cupy.zeros(1, cupy.int32)
        slow_store(x, 100, block=1, stream=ours)
        assert x.tolist() == [100]


def test_graph_with_another_librarys_kernel():
    cupy = pytest.importorskip("cupy")
    with cupy.cuda.Stream(non_blocking=True) as stream:
        x = cupy.ones(1, cupy.int32)
        x *= 3
        with capture(stream) as graph:
            small("add")(x, FIVE, block=1)
            x *= 3
        graph.launch(stream)
        assert x.tolist() == [24]
    assert [node.kind for node in graph.nodes] == ["kernel", "kernel"]
    assert "multiply" in graph.nodes[1].name
