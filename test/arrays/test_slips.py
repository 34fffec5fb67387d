"""Values that look right to a typed kernel and are not, and the remedies that the errors give."""

import ctypes
import re

import ml_dtypes
import numpy as np
import pytest
from kernels import PRELUDE, Echoes, received
from pycuda import driver as drv
from pycuda import gpuarray

import pycuda_coop
from pycuda_coop import ArgumentError

STRUCTS = """
#include <cuda_bf16.h>
struct Mixed { int n; float a; };
struct Point { float x, y; };
struct Matrix { float m[2][3]; };
struct Path { Point points[2]; };
struct Holder { float *p; };
struct Small { signed char values[2]; };
struct alignas(8) Padded { float x; };
struct Single { Point points[1]; };
"""
SCALARS = ["float", "char", "bool", "unsigned long long", "__nv_bfloat16", "cuComplex", "float2"]
POINTERS = ["float *", "__half *", "__nv_bfloat16 *", "cuComplex *"]
ECHOES = Echoes(
    [
        *SCALARS,
        *POINTERS,
        "Mixed",
        "Point",
        "Matrix",
        "Path",
        "Holder",
        "Small",
        "Padded",
        "Single",
    ],
    typed=True,
    prelude=PRELUDE + STRUCTS,
)
SWAPPED = [("y", "f4"), ("x", "f4")]


class BitField(ctypes.Structure):
    _fields_ = (("n", ctypes.c_int, 4), ("a", ctypes.c_float))


class Endless(np.ndarray):
    @property
    def flat(self):
        return EndlessItems(self)


class EndlessItems:
    def __init__(self, array):
        self.array = array

    def __getitem__(self, index):
        return self.array


def sent(name, value, size):
    return received(lambda out: ECHOES[name](out, value, block=1), size)


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("float", np.ma.masked, "masked value"),
        ("float", np.ma.array([3.0], mask=True), "masked value"),
        ("float2", np.ma.array([1, 2], "f4", mask=[1, 0]), "masked value"),
        ("Mixed", (1, np.ma.masked), 'field "a" got a masked value'),
        ("Mixed", np.ma.array([(1, 2)], "i4, f4", mask=[(0, 1)]), "masked value"),
        ("float *", drv.In(np.ma.array([1, 2], "f4", mask=[1, 0])), "with a mask"),
        ("float", np.ones(1).view(Endless), "holds no plain value"),
        ("char", 256, "outside its range"),
        ("Mixed", BitField(-1, 2), "where the record has"),
        ("Mixed", np.array((2**31, 2), "u4, f4"), 'field "n" .* outside its range'),
        ("Point", np.array((1, 2), [("y", "f4"), ("z", "f4")]), '"y" at byte 4'),
        ("Matrix", np.ones((3, 2), "f4"), r"shape \(2, 3\)"),
        ("Matrix", np.ones((), [("m", "f4", (3, 2))]), r"shape \(2, 3\)"),
        ("Path", np.ones(2, SWAPPED), '"points.x" at byte 0'),
        ("Path", {"points": np.ones(2, SWAPPED)}, '"x" at byte 0'),
        ("Holder", np.array([-8]), "outside its range"),
        ("Single", {"points": np.ones(1, SWAPPED)}, '"x" at byte 0'),
        ("Small", {"values": np.uint8([1, 200])}, "outside its range"),
        ("Padded", np.ones((), [("x", "c8")]), "has padding where"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_refused(name, value, message):
    for _ in range(2):
        with pytest.raises(ArgumentError, match=message):
            sent(name, value, 0)


def test_char_has_one_sign():
    with pytest.raises(ArgumentError, match="outside its range"):
        sent("char", 200, 1) + sent("char", -56, 1)


@pytest.mark.parametrize(
    ("name", "value", "expected"),
    [
        ("float", np.ma.array(3.0), np.float32(3)),
        ("float", ctypes.c_int(3), np.float32(3)),
        ("float2", (ctypes.c_float * 2)(1, 2), np.float32([1, 2])),
        ("float *", ctypes.c_void_p(1 << 40), np.uint64(1 << 40)),
    ],
)
def test_taken(name, value, expected):
    assert sent(name, value, expected.nbytes) == expected.tobytes()


def test_names_assigned_after_a_call():
    kernel, record = ECHOES["Point"], np.array((1, 2), [("x", "f4"), ("y", "f4")])
    received(lambda out: kernel(out, record, block=1), 8)
    record.dtype.names = ("y", "x")
    with pytest.raises(ArgumentError, match='"x" at byte 0'):
        kernel(None, record, block=1)


@pytest.mark.filterwarnings("ignore::numpy.exceptions.ComplexWarning")
@pytest.mark.parametrize(
    ("name", "code", "right", "wrong"),
    [
        ("float2", "8s", np.float32([1, 2]), np.array([1.0, 2.0])),
        ("float2", "8s", bytes(8), bytes(16)),
        ("Mixed", "8s", np.array((1, 2), "i4, f4"), np.array((1, 2), "f4, f4")),
        ("__nv_bfloat16", "2s", np.void(b"\x80\x3f"), np.uint16(1)),
        ("cuComplex", "F", np.complex64(1j), 1e39j),
        ("float", "f", np.float32(np.inf), 10**39),
        ("float", "f", np.float32(1), np.complex64(1 + 2j)),
        ("bool", "?", np.True_, 2),
        ("bool", "?", np.False_, "False"),
        ("unsigned long long", "P", np.uint64(2**64 - 1), -1),
    ],
)
def test_formats_keep_the_value(name, code, right, wrong):
    kernel = ECHOES[name].prepare(f"P{code}")
    expected = right if isinstance(right, bytes) else right.tobytes()
    assert received(lambda out: kernel.prepared_call(1, 1, out, right), len(expected)) == expected
    with pytest.raises(ArgumentError):
        kernel.prepared_call(1, 1, None, wrong)
    with pycuda_coop.capture() as graph:
        kernel.prepared_call(1, 1, None, right)
    with pytest.raises(ArgumentError):
        graph.nodes[0].set_argument(1, wrong)


def test_order_is_named_before_the_dtype():
    """GPUArray.astype() would label the same memory as C order."""
    with pytest.raises(ArgumentError, match="Fortran order"):
        sent("float *", gpuarray.empty((2, 3), np.float64, order="F"), 8)


@pytest.mark.parametrize(
    ("name", "dtype", "view"),
    [
        ("float *", "f8", np.s_[:]),
        ("float *", ">f4", np.s_[:]),
        ("float *", "f4", np.s_[:, :2]),
        ("__half *", "f4", np.s_[:]),
        ("__nv_bfloat16 *", "f4", np.s_[:]),
        ("cuComplex *", "c16", np.s_[:]),
    ],
)
def test_remedies_for_a_gpuarray(name, dtype, view):
    x = gpuarray.to_gpu(np.ones((2, 3), dtype))[view]
    with pytest.raises(ArgumentError) as caught:
        sent(name, x, 8)
    remedy = re.search(r"(?:with|Pass) ((?:x|gpuarray)\.\S+\))\.", str(caught.value))[1]
    fixed = eval(remedy, {"x": x, "np": np, "gpuarray": gpuarray, "ml_dtypes": ml_dtypes})
    assert sent(name, fixed, 8) == np.uint64(fixed.ptr).tobytes()
