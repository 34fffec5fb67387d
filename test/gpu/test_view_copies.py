"""Arrays of every library, in any layout, are copied through views as NumPy would, or refused."""

import functools
import gc
import random

import numpy as np
import pytest
from pycuda import driver as drv
from pycuda import gpuarray

from pycuda_coop import ArgumentError, SourceModule, capture

TYPES = {"u1": "unsigned char", "i2": "short", "f4": "float", "c8": "float2", "i4": "int"}
SOURCE = """
#include <pycuda_coop/view.cuh>
using pycuda_coop::View;

template <class T, int Rank> __global__ void copy(View<const T, Rank> from, View<T, Rank> to) {
  for (int flat = threadIdx.x; flat < from.size(); flat += blockDim.x) {
    cuda::std::array<int, Rank> at;
    for (int axis = Rank - 1, rest = flat; axis >= 0; rest /= from.extent(axis--)) {
      at[axis] = rest % from.extent(axis);
    }
    to[at] = from[at];
  }
}
__global__ void mark_wide(View<unsigned char, 2, long> x) {
  x(x.extent(0) - 1, x.extent(1) - 1) = 7;
}
__global__ void mark(View<unsigned char, 2> x) {}
__global__ void slow_copy(View<const float, 2> from, View<float, 2> to) {
  for (const long long start = clock64(); clock64() - start < 100000000;) {}
  to(threadIdx.x, threadIdx.y) = from(threadIdx.x, threadIdx.y);
}
"""
INSTANCES = [f"copy<{name}, {rank}>" for name in TYPES.values() for rank in (1, 2, 3, 4)]


@functools.cache
def module():
    return SourceModule(SOURCE, instantiate=INSTANCES)


class Library:
    """`wrap` gives an array with the layout of a view of `whole`, and a way to read it all."""

    def __init__(self, name):
        self.name = name
        self.module = pytest.importorskip(name) if name in ("torch", "cupy", "jax") else None
        self.can_reverse = name != "torch"

    def wrap(self, whole, view):
        offset = view.ctypes.data - whole.ctypes.data if view.size else 0
        if self.name == "torch":
            memory = self.module.tensor(whole, device="cuda")
            strides = [stride // whole.itemsize for stride in view.strides]
            tensor = memory.as_strided(view.shape, strides, offset // whole.itemsize)
            return tensor, lambda: memory.cpu().numpy()
        if self.name == "cupy":
            memory = self.module.array(whole)
            array = self.module.ndarray(view.shape, view.dtype, memory.data + offset, view.strides)
            return array, memory.get
        if self.name == "managed":
            memory = drv.managed_empty_like(whole, drv.mem_attach_flags.GLOBAL)
            memory[...] = whole
            return np.ndarray(view.shape, view.dtype, memory, offset, view.strides), memory.copy
        memory = gpuarray.to_gpu(whole)
        layout = {"gpudata": memory.ptr + offset, "base": memory, "strides": view.strides}
        return gpuarray.GPUArray(view.shape, view.dtype, **layout), memory.get


def random_view(rng, shape, dtype, can_reverse):
    """A NumPy array, and a view of it with this shape."""
    steps = [rng.choice([1, 1, 1, 2, 3]) for _ in shape]
    order = rng.sample(range(len(shape)), len(shape))
    sizes = [shape[axis] * steps[axis] + 2 for axis in order]
    whole = np.random.default_rng(rng.getrandbits(32)).integers(100, size=sizes).astype(dtype)
    view = whole.transpose(np.argsort(order))
    view = view[tuple(slice(1, 1 + n * step, step) for n, step in zip(shape, steps, strict=True))]
    if can_reverse and rng.random() < 0.1:
        view = view[::-1]
    if rng.random() < 0.2:
        view = np.lib.stride_tricks.as_strided(view, shape, (*view.strides[:-1], 0))
    return whole, view


def stepped_strides(view):
    return [
        stride for n, stride in zip(view.shape, view.strides, strict=True) if n > 1 and view.size
    ]


@pytest.mark.parametrize("name", ["gpuarray", "torch", "cupy", "managed"])
def test_random_layouts(name):
    library, rng, copies = Library(name), random.Random(name), 0
    for _ in range(300):
        dtype = rng.choice(list(TYPES))
        shape = [rng.choice([0, 1, 1, 2, 3, 5, 6, 7, 8, 9]) for _ in range(rng.randint(1, 4))]
        source, target = (random_view(rng, shape, dtype, library.can_reverse) for _ in range(2))
        (given, _), (out, read) = library.wrap(*source), library.wrap(*target)
        copy = module().get_function(f"copy<{TYPES[dtype]}, {len(shape)}>")
        if (
            min(stepped_strides(source[1]), default=0) < 0
            or min(stepped_strides(target[1]), default=1) <= 0
        ):
            with pytest.raises(ArgumentError, match=r"negative stride|zero stride"):
                copy(given, out, block=64)
        else:
            copy(given, out, block=64)
            target[1][...] = source[1]
            copies += 1
        drv.Context.synchronize()
        np.testing.assert_array_equal(read(), target[0])
    assert 150 < copies < 300


@pytest.mark.parametrize("shape", [(5,), (3, 4), (2, 0, 3), (2, 3, 1, 4)])
@pytest.mark.parametrize("order", "CF")
def test_jax_and_handlers(shape, order, monkeypatch):
    values = np.random.default_rng(0).random(shape, "f4").copy(order)
    copy, out = module().get_function(f"copy<float, {len(shape)}>"), np.zeros(shape, "f4", "F")
    copy(drv.In(values), drv.Out(out), block=64)
    np.testing.assert_array_equal(out, values)

    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    array = pytest.importorskip("jax").numpy.array(values.T).T + 1
    copy(array, drv.Out(out), block=64)
    np.testing.assert_array_equal(out, values + 1)
    with pytest.raises(ArgumentError, match="read-only"):
        copy(array, array, block=64)


def test_views_that_pytorch_has_yet_to_apply():
    torch = pytest.importorskip("torch")
    x = torch.ones(4, dtype=torch.complex64, device="cuda")
    for name, tensor in (("float2", x.conj()), ("float", x.conj().imag)):
        with pytest.raises(ArgumentError, match="pending conjugation"):
            module().get_function(f"copy<{name}, 1>")(tensor, tensor, block=1)


def test_more_than_2_to_the_31_elements():
    x = gpuarray.empty((2**16 + 1, 2**15), np.uint8)
    x[-1].fill(0)
    module().get_function("mark_wide")(x, block=1)
    assert x[-1].get()[-2:].tolist() == [0, 7]
    with pytest.raises(ArgumentError, match="Index holds"):
        module().get_function("mark")(x, block=1)


@pytest.mark.parametrize("is_graph", [False, True])
def test_dropped_while_it_runs_in_a_non_blocking_stream(is_graph):
    values, stream = np.arange(48, dtype="f4").reshape(6, 8), drv.Stream(1)
    x, out = gpuarray.to_gpu(values)[1:5, ::2], gpuarray.empty((4, 4), "f4")
    copy = module().get_function("slow_copy")
    copy(out, out, block=(4, 4))
    drv.Context.synchronize()
    if is_graph:
        with capture() as graph:
            copy(x, to=out.T, block=(4, 4))
        graph.launch(stream)
        del graph
    else:
        copy(x, to=out.T, block=(4, 4), stream=stream)
    del x, copy
    gc.collect()
    _others = [gpuarray.to_gpu(np.zeros_like(values)) for _ in range(4)]
    stream.synchronize()
    np.testing.assert_array_equal(out.get().T, values[1:5, ::2])
