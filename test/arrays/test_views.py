"""span, mdspan and View get an array's address, extents and strides, or refuse it."""

import functools
import inspect
import os

import harness
import numpy as np
import pytest
from kernels import received
from pycuda import driver as drv
from pycuda import gpuarray

from pycuda_coop import ArgumentError, SourceModule, capture
from pycuda_coop._compiler import view_offsets

# A folder with another version of libcu++, as in the install matrix.
OPTIONS = [f"-I{folder}" for folder in os.environ.get("TEST_CCCL", "").split()]
TYPES = {
    "plain": "View<float, 2>",
    "constant": "View<const float, 2>",
    "wide": "View<float, 2, long>",
    "narrow": "View<float, 2, signed char>",
    "scalar": "View<float, 0>",
    "cells": "View<Cell, 1>",
    "pairs": "View<float2, 1>",
    "right": "mdspan<float, extents<unsigned int, dynamic_extent, 4>>",
    "left": "mdspan<float, dextents<int, 2>, layout_left>",
    "fixed": "mdspan<float, extents<int, 3, 4>, layout_stride>",
    "flat": "span<float>",
    "twelve": "span<const float, 12>",
    "flat_cells": "span<Cell>",
}
SOURCE = """
#include <pycuda_coop/view.cuh>
using namespace cuda::std;
using pycuda_coop::View;
struct Cell { float h, hu, hv; };

// What the kernel itself sees: the address, the extents, and the strides.
template <class T, class E, class L> __device__ long *describe(long *out, mdspan<T, E, L> view) {
  *out++ = reinterpret_cast<long>(view.data_handle());
  if constexpr (E::rank() != 0) {
    for (int axis = 0; axis < int(E::rank()); ++axis) *out++ = view.extent(axis);
    for (int axis = 0; axis < int(E::rank()); ++axis) *out++ = view.stride(axis);
  }
  return out;
}
template <class T, size_t n> __device__ long *describe(long *out, span<T, n> view) {
  *out++ = reinterpret_cast<long>(view.data());
  *out++ = view.size();
  return out;
}

struct Fields { char tag; View<float, 2> parts[2]; span<const Cell> cells; };
__global__ void fields(long *out, Fields all) {
  describe(describe(describe(out, all.parts[0]), all.parts[1]), all.cells);
}
template <class T, int Rank> __global__ void any_rank(long *out, View<T, Rank> view) {
  describe(out, view);
}
template __global__ void any_rank<float, 2>(long *, View<float, 2>);

struct Doubling : default_accessor<float> {};
__global__ void odd(mdspan<float, dextents<int, 1>, layout_right, Doubling> view) {}
""" + "".join(
    f"__global__ void {name}(long *out, {type_} view) {{ describe(out, view); }}\n"
    for name, type_ in TYPES.items()
)


@functools.cache
def module():
    return SourceModule(SOURCE, options=OPTIONS)


def array(shape, strides=None, dtype=np.float32, offset=0):
    memory = drv.mem_alloc(4096)
    return gpuarray.GPUArray(
        shape, dtype, gpudata=int(memory) + offset, base=memory, strides=strides
    )


def seen(name, value, count):
    out = gpuarray.empty(count, np.int64)
    module().get_function(name)(out, value, block=1)
    return out.get().tolist()


CELL = np.dtype([("h", "f4"), ("hu", "f4"), ("hv", "f4")])
TAKEN = [
    ("plain", ((3, 4),), [3, 4, 4, 1]),
    ("plain", ((3, 4), (4, 12)), [3, 4, 1, 3]),
    ("plain", ((3, 4), (80, 8)), [3, 4, 20, 2]),
    ("plain", ((1, 4), (-7, 4)), [1, 4, 1, 1]),
    ("plain", ((0, 4), (-16, 0)), [0, 4, 1, 1]),
    ("constant", ((3, 4), (0, 4)), [3, 4, 0, 1]),
    ("wide", ((2**20, 2**20),), [2**20, 2**20, 2**20, 1]),
    ("narrow", ((127, 1),), [127, 1, 1, 1]),
    ("scalar", ((),), []),
    ("cells", ((5,), (24,), CELL), [5, 2]),
    ("cells", ((5, 3),), [5, 1]),
    ("pairs", ((5,), None, np.complex64), [5, 1]),
    ("right", ((3, 4),), [3, 4, 4, 1]),
    ("left", ((3, 4), (4, 12)), [3, 4, 1, 3]),
    ("fixed", ((3, 4), (32, 8)), [3, 4, 8, 2]),
    ("flat", ((3, 4),), [12]),
    ("flat", ((0, 4),), [0]),
    ("twelve", ((3, 4),), [12]),
    ("flat_cells", ((3, 4),), [4]),
    ("any_rank", ((3, 4), (4, 12)), [3, 4, 1, 3]),
]


@pytest.mark.gpu
@pytest.mark.parametrize(("name", "layout", "expected"), TAKEN)
def test_what_the_kernel_sees(name, layout, expected):
    x = array(*layout)
    for _ in range(2):
        assert seen(name, x, 1 + len(expected)) == [x.ptr, *expected]


@pytest.mark.recording
@pytest.mark.parametrize(("name", "layout", "expected"), TAKEN)
def test_what_is_sent(name, layout, expected):
    x, kernel = array(*layout), module().get_function(name)
    sent = received(lambda out: kernel(out, x, block=1), 0)
    stored = {"right": expected[:1], "left": expected[:2], "fixed": expected[2:], "twelve": []}
    index = {"wide": "q", "narrow": "b", "flat": "q", "flat_cells": "q"}.get(name, "i")
    numbers = np.frombuffer(sent[8:], index)
    assert sent[:8] == np.uint64(x.ptr).tobytes()
    assert numbers[numbers != 0].tolist() == [n for n in stored.get(name, expected) if n]


def test_fields():
    first, second, cells = array((3, 4)), array((2, 5), (4, 8)), array((7,), None, CELL)
    value = {"tag": 1, "parts": (first, second), "cells": cells}
    found = seen("fields", value, 12)
    expected = [first.ptr, 3, 4, 4, 1, second.ptr, 2, 5, 1, 2, cells.ptr, 7]
    assert not harness.ON_GPU or found == expected
    with pytest.raises(ArgumentError, match=r'field "parts\[1\]".*2 axes'):
        seen("fields", value | {"parts": (first, array((3,)))}, 12)


@pytest.mark.parametrize(
    ("name", "layout", "reason"),
    [
        ("plain", ((12,),), "takes one with 2 axes"),
        ("plain", ((3, 4), None, np.float64), r"is View<float, 2>, and got an array of float64"),
        ("plain", ((3, 4), None, np.complex64), "items have 8 bytes"),
        ("plain", ((3, 4), (-16, 4), np.float32, 64), "negative stride"),
        ("plain", ((3, 4), (0, 4)), "zero stride"),
        ("plain", ((3, 4), (18, 4)), "multiples of its element's 4 bytes"),
        ("plain", ((3, 4), None, np.float32, 2), "not a multiple of 4"),
        ("plain", ((2**16, 2**15),), r"Index holds.*View<T, 2, long>"),
        ("plain", ((2, 2), (2**33, 4)), "Index holds"),
        ("plain", ((0, 2**31),), "Index holds"),
        ("constant", ((2**20, 2**20), (0, 0)), "Index holds"),
        ("narrow", ((128, 1),), "pass 127"),
        ("cells", ((5, 4),), "contiguous one for the 3 numbers"),
        ("cells", ((5, 3), (24, 8)), "contiguous one for the 3 numbers"),
        ("cells", ((5, 3), (16, 4)), "multiples of its element's 12 bytes"),
        ("right", ((3, 5),), "4 elements on axis 1"),
        ("right", ((3, 4), (4, 12)), "in C order"),
        ("left", ((3, 4),), "in Fortran order"),
        ("fixed", ((4, 4),), "3 elements on axis 0"),
        ("flat", ((3, 4), (4, 12)), "not C-contiguous"),
        ("twelve", ((13,),), "takes 12 elements"),
        ("flat_cells", ((4,),), "no whole number"),
        ("any_rank", ((3,),), r"\(View<float, 2> view\)"),
    ],
)
@pytest.mark.parametrize("checks", [True, False])
def test_refused(name, layout, reason, checks):
    kernel = module().get_function(name)
    kernel.check_arrays = checks
    for _ in range(2):
        with pytest.raises(ArgumentError, match=reason) as caught:
            kernel(None, array(*layout), block=1)
        assert "check_arrays" not in str(caught.value)


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda: drv.mem_alloc(48), "has no shape"),
        (lambda: None, "has no shape"),
        (lambda: np.zeros((3, 4), "f4"), "takes a device array"),
        (lambda: np.zeros((2, 3), "f4"), "takes a device array"),
        (lambda: 1 << 40, "takes a device array"),
        (lambda: drv.In(np.zeros((3, 4), "f4")[:, ::2]), "with gaps"),
    ],
)
def test_what_is_no_array(make, reason):
    with pytest.raises(ArgumentError, match=reason):
        module().get_function("plain")(None, make(), block=1)


def test_another_accessor():
    with pytest.raises(ArgumentError, match="default accessor"):
        module().get_function("odd")(array((3,)), block=1)


def test_layout_that_is_not_known(monkeypatch):
    read = view_offsets._views_in

    def with_a_flag(ptx):
        return {name: data + b"\1" for name, data in read(ptx).items()}

    monkeypatch.setattr(view_offsets, "_views_in", with_a_flag)
    with pytest.raises(ArgumentError, match="does not know"):
        SourceModule(SOURCE, options=OPTIONS).get_function("plain")(None, array((3, 4)), block=1)


@pytest.mark.parametrize("option", ["-G", "-DCCCL_ENABLE_DEVICE_ASSERTIONS", "-std=c++20"])
def test_options(option):
    source = """
        #include <pycuda_coop/view.cuh>
        __global__ void k(pycuda_coop::View<float, 3> x, cuda::std::span<float> y) {
          y[1] = x(1, 2, 3);
        }"""
    x, y = gpuarray.to_gpu(np.arange(24, dtype="f4").reshape(2, 3, 4)), array((2,))
    SourceModule(source, options=[*OPTIONS, option]).get_function("k")(x, y, block=1)
    assert not harness.ON_GPU or y.get()[1] == 23


@pytest.mark.parametrize("name", TYPES)
def test_shown_as_it_was_declared(name):
    kernel = module().get_function(name)
    assert repr(kernel) == f"<kernel {name}(long* out, {TYPES[name]} view)>"
    assert inspect.signature(kernel).parameters["view"].annotation == TYPES[name]


def test_listing_of_kernels():
    with pytest.raises(drv.LogicError, match=r"\n  wide\(long\*, View<float, 2, long>\)"):
        module().get_function("no_such_kernel")


@pytest.mark.parametrize("format", ["PP", "PPii"])
def test_prepared_call(format):
    with pytest.raises(ArgumentError, match="Views need a direct call"):
        module().get_function("plain").prepare(format)


def test_pointer_suggests_a_view():
    with pytest.raises(ArgumentError, match="pycuda_coop::View"):
        module().get_function("plain")(array((3,), (16,), np.int64), array((3, 4)), block=1)


@pytest.mark.gpu
def test_graph_and_set_argument():
    out, first, second = gpuarray.empty(5, np.int64), array((3, 4)), array((2, 5), (4, 8))
    with capture() as graph:
        module().get_function("plain")(out, view=first, block=1)
    graph.launch()
    assert out.get().tolist() == [first.ptr, 3, 4, 4, 1]
    graph.nodes[0].set_argument(1, second)
    graph.launch()
    assert out.get().tolist() == [second.ptr, 2, 5, 1, 2]


@pytest.mark.recording
def test_strided_views_of_managed_memory_in_a_template(recorder):
    source = """#include <pycuda_coop/view.cuh>
    template <class T, int rank> __global__ void k(pycuda_coop::View<const T, rank> x) {}"""
    kernel = SourceModule(source).get_function("k<short, 2>")
    memory = drv.managed_zeros((9, 6), np.int16, mem_flags=drv.mem_attach_flags.GLOBAL)
    for view in (memory[1:, 2:], np.lib.stride_tricks.sliding_window_view(memory[1], 2)):
        kernel(view, block=1)
        assert np.uintp(view.ctypes.data).tobytes() in recorder.take_launch().parameters[0]
