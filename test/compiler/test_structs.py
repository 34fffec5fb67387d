"""Structs by value, and their dtypes."""

import collections
import ctypes
import functools
import gc
import weakref

import numpy as np
import pytest
from kernels import Echoes, received
from pycuda import driver as drv
from pycuda import gpuarray
from stand_ins import ADDRESS, interface_array

from pycuda_coop import ArgumentError, SourceModule, UnsupportedError, capture

TYPES = """
#include <cuComplex.h>
#include <cuda_fp16.h>
#include <thrust/complex.h>
struct Step { int n; double dt; };
struct Masked { unsigned char id; const float *mask; };
namespace ns {
template <class T> struct Params { Step step; T table[2][3]; float2 at; bool on; char tag[3]; };
struct Step { char other; };
}
using Alias = ns::Params<float>;
struct Base { short low; static int shared; };
struct Empty {};
class Derived : Empty, public Base { int high; struct { float inner; }; };
struct Numbers { __half h; cuComplex c; thrust::complex<double> z; enum { a = -1 } e; };
struct List { List *next; int value; };
struct __attribute__((packed)) Packed { char c; int i; };
union Either { int i; float f; };
struct HasUnion { int n; Either either; };
struct Bits { unsigned low : 3, high : 5; };
struct Wide { __int128 n; };
struct Incomplete;
"""
SIGNATURES = ["Step", "Masked", "Alias", "Derived", "Numbers", "List", "HasUnion", "Bits", "Packed"]
ECHOES = Echoes([*SIGNATURES, "int, const __grid_constant__ Step"], typed=True, prelude=TYPES)
STEP = np.dtype([("n", "i4"), ("dt", "f8")], align=True)
PARAMS = {
    "step": (3, 0.1),
    "table": np.arange(6).reshape(2, 3),
    "at": (1, 2),
    "on": True,
    "tag": b"ab",
}


@functools.cache
def dtype_of(name):
    return ECHOES.module.get_dtype(name)


def arrived(name, value, kernel=None):
    kernel, dtype = kernel or ECHOES[name], dtype_of(name)
    return np.frombuffer(received(lambda out: kernel(out, value, block=1), dtype.itemsize), dtype)[
        0
    ]


class CStep(ctypes.Structure):
    _fields_ = (("n", ctypes.c_int), ("dt", ctypes.c_double))


class CBackwards(ctypes.Structure):
    _fields_ = (("dt", ctypes.c_float), ("n", ctypes.c_short))


class CMasked(ctypes.Structure):
    _fields_ = (("id", ctypes.c_ubyte), ("mask", ctypes.POINTER(ctypes.c_float)))


@pytest.mark.parametrize(
    "value",
    [
        {"dt": 0.5, "n": 3},
        collections.OrderedDict(n=np.int64(3), dt=np.array(0.5, "f4")),
        (3, 0.5),
        [3, 0.5],
        collections.namedtuple("Named", "dt n")(0.5, 3),
        np.array((3, 0.5), STEP),
        np.array([(3, 0.5)], STEP)[0],
        np.array((3, 0.5), np.dtype("i4,f8", align=True)),
        np.array((3, 0.5), [("n", "i4"), ("dt", "f8")]),
        np.array([(0.5, 3)], [("dt", "f4"), ("n", "u1")]),
        np.array((3, 0.5), STEP.newbyteorder(">")),
        np.array((3, 0, 0.5), "i4,i4,f8"),
        np.void(np.array((3, 0.5), STEP).tobytes()),
        np.frombuffer(np.array((3, 0.5), STEP).tobytes(), np.uint8),
        CStep(3, 0.5),
        CBackwards(0.5, 3),
    ],
)
def test_each_way_to_give_a_struct(value):
    kernel = ECHOES["Step"]
    for _ in range(2):  # The second call may use what the first has learnt.
        assert arrived("Step", value, kernel).item() == (3, 0.5)


def test_grid_constant_struct():
    kernel = ECHOES["int, const __grid_constant__ Step"]
    sent = received(lambda out: kernel(out, 1, {"n": 3, "dt": 0.5}, block=1), 20)
    assert np.frombuffer(sent[4:], STEP)[0].item() == (3, 0.5)
    assert "int p0, const __grid_constant__ Step p1)" in repr(kernel)


def test_nesting_and_arrays():
    got = arrived("Alias", PARAMS)
    assert (got["step"].item(), got["at"].item(), got["on"]) == ((3, 0.1), (1, 2), True)
    assert (got["table"].tolist(), got["tag"].tobytes()) == ([[0, 1, 2], [3, 4, 5]], b"ab\0")
    assert arrived("Alias", got) == got


def test_other_kinds_of_field():
    assert arrived("Derived", {"low": 1, "high": 2, "inner": 3}).item() == (1, 2, 3)
    assert arrived("Numbers", (1.5, 2j, 3, -1)).item() == (1.5, 2j, 3, -1)
    assert arrived("List", (None, 4)).item() == (0, 4)
    assert arrived("Packed", (1, 2)).tobytes() == b"\1\2\0\0\0"


def test_pointer_fields():
    array = gpuarray.empty(4, np.float32)
    for mask, address in [
        (array, array.ptr),
        (array[1:], array.ptr + 4),
        (array.gpudata, array.ptr),
        (interface_array(typestr="<f4"), ADDRESS),
        (None, 0),
        (np.uintp(2**20), 2**20),
    ]:
        assert arrived("Masked", {"id": 1, "mask": mask}).item() == (1, address)
    pointer = ctypes.cast(4096, ctypes.POINTER(ctypes.c_float))
    assert arrived("Masked", CMasked(1, pointer)).item() == (1, 4096)


def test_a_graph_holds_a_pointer_fields_array():
    fields = {"id": 1, "mask": gpuarray.empty(4, np.float32)[1:]}
    memory = weakref.ref(fields["mask"].base.gpudata)
    with capture() as graph:
        ECHOES["Masked"](drv.mem_alloc(16), fields, block=1)
    fields.clear()
    gc.collect()
    assert memory() is not None
    del graph
    assert memory() is None


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("Step", {"n": 1}, r'\(Step p0\): its field "dt" is missing'),
        ("Step", {"n": 1, "dt": 1, "dtt": 2}, 'no field "dtt". Did you mean "dt"'),
        ("Step", {"n": 2**31, "dt": 1}, 'field "n" .* outside its range'),
        ("Step", {"n": 0.5, "dt": 1}, 'field "n" .* no integer'),
        ("Step", {"n": 1, "dt": "1"}, 'field "dt" .* no number'),
        ("Step", (1,), r"takes 2 values \(n, dt\), and got 1"),
        ("Step", 5, "a dict or a record, and got int"),
        ("Step", np.array((2**40, 1), [("n", "i8"), ("dt", "f4")]), 'field "n" .* outside'),
        ("Alias", PARAMS | {"step": {"n": 1}}, 'field "step.dt" is missing'),
        ("Alias", PARAMS | {"table": [[1, 2, 3], [4, 5, 1e39]]}, r'field "table\[1\]\[2\]"'),
        ("Alias", PARAMS | {"table": np.zeros(6)}, 'field "table" takes 2 values, and got 6'),
        ("Alias", PARAMS | {"tag": b"long"}, 'field "tag" .* got 4 bytes'),
        ("Masked", (1, np.zeros(4)), 'field "mask" .* in host memory'),
        ("Masked", (1, [1.0]), 'field "mask" .* no device array'),
        ("Masked", (-1, None), 'field "id" .* outside its range'),
        ("HasUnion", {"n": 1, "either": 2}, "it is a union. Pass .* 8 bytes"),
        ("Bits", (1, 2), '"low" is a bit field'),
    ],
)
def test_bad_value_names_the_field(name, value, message):
    with pytest.raises(ArgumentError, match=message):
        ECHOES[name](drv.mem_alloc(128), value, block=1)


@pytest.mark.parametrize(
    ("dtype", "message"),
    [("i4,f8", "double at byte 8.*get_dtype"), (np.dtype("f4,f8", align=True), "int at byte 0")],
)
def test_record_that_would_be_misread(dtype, message):
    kernel = ECHOES["Step"]
    for _ in range(2):
        with pytest.raises(ArgumentError, match=message):
            kernel(None, np.array((3, 0.1), dtype), block=1)


def test_one_record_after_an_array_of_them():
    kernel, dtype = ECHOES["Step"], np.dtype([("dt", "f4"), ("n", "i4")])
    with pytest.raises(ArgumentError, match="host array"):
        kernel(None, np.zeros(2, dtype), block=1)
    assert arrived("Step", np.array([(0.5, 3)], dtype), kernel).item() == (3, 0.5)


def test_host_array_of_integers_for_pointers():
    module = SourceModule("struct S { float *x; long n; }; __global__ void k(S s) {}")
    module.get_function("k")(np.int64([2**40, 5]), block=1)


@pytest.mark.parametrize("first", ["A", "B"])
def test_structs_that_refer_to_each_other(first):
    module = SourceModule("""
    struct B; struct A { B *b; }; struct B { A a; float f; };
    __global__ void k(A a, B b) {}""")
    module.get_dtype(first)
    kernel = module.get_function("k")
    kernel((None,), {"a": (None,), "f": 1}, block=1)
    with pytest.raises(ArgumentError, match="float at byte 8"):
        kernel((None,), np.zeros((), np.dtype("u8, i4", align=True)), block=1)


def test_names_beyond_ascii():
    module = SourceModule("""
    struct S { int größe; float 长度; int v_u2000; };
    __global__ void k(S s) {}""")
    assert module.get_dtype("S").names == ("größe", "长度", "v_u2000")
    module.get_function("k")({"größe": 1, "长度": 2, "v_u2000": 3}, block=1)


def test_list_that_an_item_empties():
    class Emptying(int):
        def __float__(self):
            values.clear()
            return 1.0

    kernel = pairs().get_function("pair")
    for _ in range(2):
        values = [Emptying(1), 2]
        with pytest.raises(ArgumentError):
            kernel(values, block=1)


def test_what_cannot_be_described_goes_by_size():
    kernel, record = ECHOES["HasUnion"], np.array((1, 2.5), "i4,f4")
    assert received(lambda out: kernel(out, record, block=1), 8) == record.tobytes()


def test_dtypes():
    assert dtype_of("Step") == STEP
    assert dtype_of("ns::Step").names == ("other",)
    assert dtype_of("ns::Params<double>")["table"] == np.dtype(("f8", (2, 3)))
    assert dtype_of("Numbers").descr[-3:-1] == [("z", "<c16"), ("e", "<i4")]
    assert dtype_of("unsigned long[3]") == np.dtype(("u8", (3,)))


@pytest.mark.parametrize(
    ("name", "error", "message"),
    [
        ("Either", UnsupportedError, "it is a union"),
        ("HasUnion", UnsupportedError, 'field "either".* union.* 8 bytes'),
        ("Bits", UnsupportedError, "bit field"),
        ("Wide", UnsupportedError, "__int128"),
        ("Incomplete", drv.LogicError, "incomplete"),
        ("Stepp", drv.LogicError, '"Stepp" is undefined'),
    ],
)
def test_get_dtype_says_why_not(name, error, message):
    with pytest.raises(error, match=message):
        dtype_of(name)


def test_source_that_does_not_compile_with_debug_information():
    kernel = SourceModule("""
    extern "C" __device__ void only_optimized();
    __device__ bool never() { return false; }
    struct Step { int n; double dt; };
    __global__ void k(Step step, Step *steps) { if (never()) only_optimized(); }
    """).get_function("k")
    kernel(np.void(bytes(16)), drv.mem_alloc(16), block=1)
    assert repr(kernel) == "<kernel k(Step step, Step* steps)>"
    for arguments in [
        ((3, 0.1), None),
        (np.array((3, 0.1), STEP), None),
        (np.void(bytes(16)), gpuarray.empty(1, STEP)),
    ]:
        with pytest.raises(ArgumentError, match=r"(?s)-G.*only_optimized"):
            kernel(*arguments, block=1)


@functools.cache
def pairs():
    return SourceModule("""
    struct Pair { float a, b; };
    struct Handle { float *data; };
    struct Padded { int id; double mass; };
    __global__ void pair(Pair p) {}
    __global__ void vector(float2 v) {}
    __global__ void handle(Handle h) {}
    __global__ void arrays(Pair *p, Padded *q) { p->a = q->mass; }
    """)


@pytest.mark.parametrize("name", ["pair", "vector"])
def test_array_for_a_value_of_a_pointers_size(name):
    kernel, x = pairs().get_function(name), gpuarray.zeros(2, np.float32)
    for _ in range(2):
        with pytest.raises(ArgumentError, match="goes by value, and got an address"):
            kernel(x, block=1)
    pairs().get_function("handle")(x, block=1)


def test_fields_in_another_order():
    swapped = np.zeros(1, [("b", "f4"), ("a", "f4")])
    with pytest.raises(ArgumentError, match='"a" at byte 0, and the record at byte 4'):
        pairs().get_function("pair")(swapped[0], block=1)
    with pytest.raises(ArgumentError, match=r'get_dtype\("Pair"\)'):
        pairs().get_function("arrays")(gpuarray.to_gpu(swapped), None, block=1)


def test_array_of_records_without_padding():
    unpadded = gpuarray.empty(1, np.dtype([("id", "i4"), ("mass", "f8")]))
    with pytest.raises(ArgumentError, match="has 16 bytes where this dtype has 12"):
        pairs().get_function("arrays")(None, unpadded, block=1)
