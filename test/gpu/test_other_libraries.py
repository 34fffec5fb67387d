import functools
import os
import re
import resource
import warnings
import weakref

import numpy as np
import pytest
from kernels import call, eventually, small
from pycuda import driver as drv
from pycuda import gpuarray

from pycuda_coop import AccessPolicyWindow, ArgumentError, SourceModule, capture

SLOW = """
extern "C" __global__ void slow_store(int *out, int value) {
  for (const long long start = clock64(); clock64() - start < 20000000;) {}
  *out = value;
}"""
TYPED = """
#include <cuda_bf16.h>
#include <cuda_fp8.h>
__device__ void pause(long long cycles) {
  for (const long long start = clock64(); clock64() - start < cycles;) {}
}
__global__ void slow_add(float *x, float amount) {
  pause(10000000);
  if (blockIdx.x == 0) *x += amount;
}
__global__ void slow_copy(const volatile float *from, float *to) {
  pause(600000000);
  *to = *from;
}
template <class T> struct Field { T *x; };
__global__ void add_to_field(Field<float> field) { *field.x += 1; }
__global__ void copy_from_field(Field<const volatile float> field, float *to) {
  pause(600000000);
  *to = *field.x;
}
template <class T> __global__ void widen(const T *from, float *to) {
  to[threadIdx.x] = float(from[threadIdx.x]);
}
template __global__ void widen(const float *, float *);
template __global__ void widen(const __nv_bfloat16 *, float *);
template __global__ void widen(const __nv_fp8_e4m3 *, float *);
"""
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


@functools.cache
def typed(name):
    return SourceModule(TYPED).get_function(name)


def tensor_class(torch, reader):
    """Hiding the exchange API gives the reader for PyTorch before 2.10."""
    hidden = {"__dlpack_c_exchange_api__": None}
    return torch.Tensor if reader == "exchange" else type("Old", (torch.Tensor,), hidden)


each_reader = pytest.mark.parametrize("reader", ["exchange", "old"])


@each_reader
@pytest.mark.parametrize("stream", [None, "current"])
def test_in_a_torch_stream(reader, stream):
    torch, add = pytest.importorskip("torch"), typed("slow_add")
    with torch.cuda.stream(torch.cuda.Stream()):
        x = torch.zeros(1, device="cuda").as_subclass(tensor_class(torch, reader))
        for _ in range(3):
            torch.cuda._sleep(50_000_000)
            x.fill_(10)
            add(x, 1, block=1, stream=stream)
            assert (2 * x).item() == 22


def test_pointer_field_in_a_torch_stream():
    torch, add = pytest.importorskip("torch"), typed("add_to_field")
    with torch.cuda.stream(torch.cuda.Stream()):
        x = torch.zeros(2, device="cuda")
        for _ in range(3):
            torch.cuda._sleep(50_000_000)
            x.fill_(10)
            add({"x": x[1:]}, block=1)
            assert x.tolist() == [10, 11]


@pytest.mark.parametrize("stream", [None, "current"])
def test_in_a_torch_graph(stream):
    torch = pytest.importorskip("torch")
    x, graph = torch.zeros(1, device="cuda"), torch.cuda.CUDAGraph()
    add = SourceModule(TYPED).get_function("slow_add")
    reference = weakref.ref(add)
    with torch.cuda.graph(graph):
        add(x, 1, block=1, stream=stream, cooperative=True)
        x *= 2
    del add
    assert x.item() == 0
    graph.replay()
    graph.replay()
    assert (x.item(), reference() is None) == (6, False)
    del graph
    eventually(lambda: reference() is None)


@pytest.mark.parametrize("stream", [None, "current", "given"])
def test_in_a_cupy_capture(stream):
    cupy, add = pytest.importorskip("cupy"), typed("slow_add")
    x = cupy.zeros(1, cupy.float32)
    drv.Context.synchronize()
    with cupy.cuda.Stream(non_blocking=True) as current:
        current.begin_capture()
        add(x, 1, block=1, stream=current if stream == "given" else stream)
        graph = current.end_capture()
        assert x.tolist() == [0]
        graph.launch()
        assert x.tolist() == [1]


def test_cupy_array_of_another_stream_in_a_cupy_capture():
    cupy, add = pytest.importorskip("cupy"), typed("slow_add")
    x, stream = cupy.zeros(1, cupy.float32), cupy.cuda.Stream(non_blocking=True)
    drv.Context.synchronize()
    stream.begin_capture()
    add(x, 1, block=1, stream=stream)
    graph = stream.end_capture()
    graph.launch(stream)
    stream.synchronize()
    assert x.tolist() == [1]


@each_reader
def test_unusual_tensors(reader):
    torch = pytest.importorskip("torch")
    values = torch.tensor([1.0, 2.0], device="cuda").as_subclass(tensor_class(torch, reader))
    out = torch.zeros(2, device="cuda")
    for name, tensor in [
        ("widen<float>", values.clone().requires_grad_()),
        ("widen<float>", torch.nn.Parameter(values.as_subclass(torch.Tensor))),
        ("widen<__nv_bfloat16>", values.bfloat16()),
        ("widen<__nv_fp8_e4m3>", values.to(torch.float8_e4m3fn)),
    ]:
        typed(name)(tensor, out.zero_(), block=2)
        assert out.tolist() == [1, 2]
    for tensor, message in [
        (values.double(), "float64"),
        (values.repeat(2)[::2], "C-contiguous"),
        (values.to(torch.complex64).conj(), "conjugation"),
        (values.to(torch.complex64).conj().imag, "negation"),
        (values.to(torch.complex64).conj().imag[1:], "negation"),
    ]:
        with pytest.raises(ArgumentError, match=message):
            typed("widen<float>")(tensor, out, block=1)


@pytest.mark.parametrize("checks", [True, False])
def test_tensors_with_no_memory(checks):
    torch = pytest.importorskip("torch")
    from torch._subclasses import FakeTensorMode

    class Wrapper(torch.Tensor):
        @classmethod
        def __torch_dispatch__(cls, *_):
            return NotImplemented

    with FakeTensorMode():
        fake = torch.empty(10**6, device="cuda")
        fake_views = [fake, fake[4:], fake[500_000:]]
    emptied, out = torch.ones(8, device="cuda"), torch.zeros(2, device="cuda")
    emptied_view = emptied[4:]
    emptied.untyped_storage().resize_(0)
    wrapper = torch.Tensor._make_wrapper_subclass(Wrapper, (8,), device="cuda")
    kernel = SourceModule(TYPED).get_function("widen<float>")
    kernel.check_arrays = checks
    kernel(out, out, block=2)
    for tensor in (*fake_views, wrapper, emptied, emptied_view):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # PyTorch warns of any use of a fake tensor's address.
            with pytest.raises(ArgumentError, match="no memory"):
                kernel(tensor, out, block=1)
    kernel(out, out, block=2)


@pytest.mark.parametrize("library", ["torch", "cupy"])
def test_remedies_work(library):
    """The message has an expression in x, whose result is taken."""
    module = pytest.importorskip(library)
    is_torch, values = library == "torch", np.arange(1.0, 7).reshape(2, 3)
    on_gpu = (lambda a: module.tensor(a, device="cuda")) if is_torch else module.asarray
    floats, out = on_gpu(values.astype("f4")), gpuarray.zeros(2, "f4")
    for x in (on_gpu(values), floats[:, :2], floats.T, on_gpu(values.astype("f4").view("u1"))):
        with pytest.raises(ArgumentError) as caught:
            typed("widen<float>")(x, out, block=2)
        remedy = re.search(r"x\.T\b|x\.\w+\([\w.]*\)|cupy\.\w+\(x\)", str(caught.value))[0]
        typed("widen<float>")(
            eval(remedy, {"x": x, "np": np, library: module}), out.fill(0), block=2
        )
        assert out.get().tolist() == [1, 2]


def test_other_kind_of_8_bit_float():
    torch = pytest.importorskip("torch")
    values = torch.ones(2, device="cuda")
    with pytest.raises(ArgumentError, match="float8_e5m2"):
        typed("widen<__nv_fp8_e4m3>")(values.to(torch.float8_e5m2), values, block=2)


def test_cupy_arrays_are_checked():
    cupy = pytest.importorskip("cupy")
    for array, message in [(cupy.zeros(2), "float64"), (cupy.zeros(4, "f4")[::2], "C-contiguous")]:
        with pytest.raises(ArgumentError, match=message):
            typed("slow_add")(array, 1, block=1)


def test_host_tensor_that_holds_an_address():
    torch, out = pytest.importorskip("torch"), gpuarray.zeros(1, np.int32)
    small("store").prepare("Pi").prepared_call(1, 1, torch.tensor(out.ptr), 7)
    assert out.get()[0] == 7


def test_backward_pass():
    torch = pytest.importorskip("torch")
    add, out = SourceModule(TYPED).get_function("slow_add"), torch.zeros(1, device="cuda")

    class Counted(torch.autograd.Function):
        forward = staticmethod(lambda _, x: x.clone())
        backward = staticmethod(lambda _, dy: add(out, 1, block=1, grid="max") or dy)

    x = torch.ones(1, device="cuda", requires_grad=True)
    Counted.apply(x).backward(torch.ones_like(x))
    assert out.item() == 1


@pytest.fixture
def jax(monkeypatch):
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    return pytest.importorskip("jax")


@pytest.mark.parametrize("flags", [None, 1])
def test_jax_array_is_waited_for(jax, flags):
    def slow(x):
        return jax.lax.fori_loop(0, 200, lambda _, y: y @ jax.numpy.eye(2048) + 1, x)

    jitted, out = jax.jit(slow), gpuarray.zeros(2, np.float32)
    for start in (0, 1000):
        x = jax.numpy.full((2048, 2048), start, "f4")
        typed("widen<float>")(jitted(x), out, block=2, stream=flags and drv.Stream(flags))
        drv.Context.synchronize()
        assert out.get().tolist() == [start + 200] * 2


@pytest.mark.parametrize(
    ("name", "wrap"), [("slow_copy", lambda x: x), ("copy_from_field", lambda x: {"x": x})]
)
def test_jax_temporary_stays_intact(jax, name, wrap):
    out, stream = gpuarray.zeros(1, np.float32), drv.Stream(1)
    jax.numpy.full(1 << 20, 0, "f4").block_until_ready()
    copy = typed(name)
    copy(wrap(jax.numpy.full(1 << 20, 3, "f4")), out, block=1, stream=stream)
    later = [jax.numpy.full(1 << 20, 9, "f4").block_until_ready() for _ in range(3)]
    assert not stream.is_done()
    stream.synchronize()
    assert (out.get()[0], later[0][0]) == (3, 9)


def test_jax_memory_stays_flat(jax):
    """LAUNCHES=1000000 gives the full run."""
    out, widen = gpuarray.zeros(1, np.float32), typed("widen<float>")
    x, device = jax.numpy.ones(1 << 10), jax.devices()[0]
    in_use, half = (
        device.memory_stats()["bytes_in_use"],
        int(os.environ.get("LAUNCHES", "20000")) // 2,
    )
    peaks = []
    for _ in range(2):
        for turn in range(half):
            widen(x if turn % 100 else x + 1, out, block=1)
        peaks.append(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
    print(f"{2 * half} launches, {peaks[1] - peaks[0]} kB since halfway")
    assert peaks[1] - peaks[0] < 10_000
    eventually(lambda: device.memory_stats()["bytes_in_use"] <= in_use)


def test_jax_bfloat16_in_a_capture_and_a_window(jax):
    x, out = jax.numpy.array([1.5, 2], jax.numpy.bfloat16), gpuarray.zeros(2, np.float32)
    widen = typed("widen<__nv_bfloat16>")
    with capture() as graph:
        widen(x, out, block=2, access_policy_window=AccessPolicyWindow(x))
    del x
    graph.launch()
    assert out.get().tolist() == [1.5, 2]


@pytest.mark.parametrize("library", ["torch", "cupy"])
def test_condition_of_another_library(library):
    module, count = pytest.importorskip(library), gpuarray.zeros(1, np.int32)
    on_gpu = {"device": "cuda"} if library == "torch" else {}
    flag = module.ones(1, dtype=module.bool, **on_gpu)
    with capture() as graph, graph.while_(flag, 3):
        small("add")(count, FIVE, block=1)
    del flag
    _others = [module.zeros(1, dtype=module.bool, **on_gpu) for _ in range(8)]
    graph.launch()
    assert count.get()[0] == 15
