"""Numbers convert by value for kernels of pycuda_coop.SourceModule."""

import unittest.mock

import numpy as np
import pytest
from kernels import PRELUDE, Echoes, as_bytes, received
from ml_dtypes import bfloat16
from numpy import float16, float32, float64, int8, int32, int64, uint8, uint32, uint64
from pycuda import _pvt_struct
from pycuda import driver as drv

from pycuda_coop import ArgumentError

CONVERTED = [
    ("int, float", [1000, 0.5], [int32(1000), float32(0.5)]),
    ("int", [int64(3)], [int32(3)]),
    ("int", [True], [int32(1)]),
    ("int", [-(2**31)], [int32(-(2**31))]),
    ("long", [int32(-7)], [int64(-7)]),
    ("size_t", [2**64 - 1], [uint64(2**64 - 1)]),
    ("unsigned", [2**32 - 1], [uint32(2**32 - 1)]),
    ("char, bool, short", [-1, np.True_, uint8(200)], [int8(-1), b"\1", np.int16(200)]),
    ("float", [int32(3)], [float32(3)]),
    ("float", [float64(0.1)], [float32(0.1)]),
    ("float", [float16(3)], [float32(3)]),
    ("float", [-np.inf], [float32(-np.inf)]),
    ("float", [np.array(2, float32)], [float32(2)]),
    ("double", [float32(0.5)], [float64(0.5)]),
    ("double", [int64(3)], [float64(3)]),
    ("double", [10**30], [float64(1e30)]),
    ("float *", [65536], [uint64(65536)]),
    ("float *", [None], [uint64(0)]),
    ("__half", [float16(3)], [float16(3)]),
    ("__half", [np.void(float16(3).tobytes())], [float16(3)]),
    ("__half", [int32(3)], [float16(3)]),
    ("int, cuDoubleComplex", [1, np.complex128(2j)], [int32(1), np.complex128(2j)]),
    ("float2", [float32([1, 2])], [float32([1, 2])]),
    ("float2", [float32([1, 5, 2])[::2]], [float32([1, 2])]),
    ("float2", [float32([1, 2]).view(uint8)], [float32([1, 2])]),
    ("int3", [uint32([1, 2, 3])], [int32([1, 2, 3])]),
    ("const __grid_constant__ float", [int32(3)], [float32(3)]),
    ("const __grid_constant__ long", [-3], [int64(-3)]),
    ("__half", [3.0], [float16(3)]),
    ("__half", [bfloat16(1.5)], [float16(1.5)]),
    ("Colour", [2], [np.int16(2)]),
    *(("float", [np.array(1.5, code)], [float32(1.5)]) for code in (">f4", "f8", "f2")),
    ("float", [np.array(2, int32)], [float32(2)]),
    ("float", [np.array([1.5], ">f4")], [float32(1.5)]),
    ("float", [np.array([2], int32)], [float32(2)]),
    ("Colour", [-2], [np.int16(-2)]),
    ("int", [np.array(258, ">i8")], [int32(258)]),
    *(
        ("__nv_bfloat16", [value], [bfloat16(1.5)])
        for value in (1.5, float16(1.5), float64(1.5), bfloat16(1.5), np.array(1.5, bfloat16))
    ),
    ("__nv_bfloat16", [3], [bfloat16(3)]),
    ("__nv_bfloat16", [1 + 2**-8], [bfloat16(1)]),
    ("__nv_bfloat16", [1 + 2**-8 + 2**-40], [bfloat16(1 + 2**-7)]),
    ("__nv_bfloat16", [2.0**-133], [np.uint16(1)]),
    *(
        (name, [value], [np.complex64(value)])
        for name in (
            "cuFloatComplex",
            "pycuda::complex<float>",
            "thrust::complex<float>",
            "cuda::std::complex<float>",
        )
        for value in (float64(1.5), 1 + 2j, 3, int32(3), np.complex128(2j), np.array(1.5))
    ),
    ("char, thrust::complex<double>", [1, np.complex64(2j)], [b"\1", np.complex128(2j)]),
    ("cuFloatComplex", [float32([1, 2])], [float32([1, 2])]),
    ("cuDoubleComplex", [(1, 2)], [float64([1, 2])]),
    ("float2", [1 + 2j], [float32([1, 2])]),
    ("char, float4", [1, (1, 2, 3, 4.5)], [b"\1", float32([1, 2, 3, 4.5])]),
    ("dim3", [{"x": 1, "y": 2, "z": 3}], [uint32([1, 2, 3])]),
    ("Wrapped", [float32(3)], [float32(3)]),
    ("__half2", [[1, 2]], [float16([1, 2])]),
]
REFUSED = [
    ("int", [1.0], "1.0 is no integer"),
    ("int", [float32(1)], "is no integer"),
    ("int", [2**32], "outside its range"),
    ("long", [10**30], "outside its range"),
    ("float", [1e39], "32-bit float.* outside its range"),
    ("double", [10**400], "outside its range"),
    ("double", [np.complex64(1)], "is complex"),
    ("double", [None], "is double, and got NoneType"),
    ("float *", [0.5], "is no address"),
    ("float *", [np.zeros(2, float32)], "host memory"),
    ("float", [np.array([2, 3], int32)], "host memory"),
    ("long *", [np.zeros(1, int64)], "host memory"),
    ("int", [np.array(1.5)], "is no integer"),
    ("float", [1j], "is complex"),
    ("__nv_bfloat16", [3.4e38], "bfloat16.* outside its range"),
    ("cuFloatComplex", [1e39], "outside its range"),
    ("float2", [float64(1)], "takes a tuple of 2"),
    ("int3", [(1, 2)], r"takes 3 values \(x, y, z\), and got 2"),
    ("uchar2", [(1, 256)], 'field "y" is an unsigned 8-bit integer, and 256 is outside'),
    ("Colour", [1.5], "is no integer"),
    ("float2", [1.0], "takes a tuple of 2"),
    ("float2", [float32(1)], "takes a tuple of 2"),
    ("int, float", [1], "takes 3 arguments, and got 2"),
    ("float, int", [float64(2)], "takes 3 arguments, and got 2"),
    ("int, float", [np.array((1, 2), "i4, f4")], "takes 3 arguments, and got 2"),
    ("float2", [float32(1), float32(2)], "takes 2 arguments, and got 3"),
    ("int", [2**31 + 7], "outside its range"),
    ("unsigned", [-1], "outside its range"),
    ("size_t", [int32(-7)], "outside its range"),
    ("bool", [200], "outside its range, 0 to 1"),
    ("long", [None], "no number"),
    ("float *", [16], "no memory has the address 16"),
    ("float *", [uint64(65535)], "no memory has the address"),
    ("float *", [-1], "no memory has the address"),
    *(
        (name, [bits(3)], "may be a number or its bits")
        for name in ("__half", "__nv_bfloat16")
        for bits in (np.int16, np.uint16)
    ),
    ("cuFloatComplex", [int64(7)], "may be a number or its bits"),
    ("float2", [int64(0)], "may be a number or its bits"),
    ("Wrapped", [int32(3)], "may be a number or its bits"),
    ("float3", [int32([1, 2, 3])], "host array of int32.*an array of 3 float32"),
    ("float3", [float64([1, 2, 3])], "host array of float64"),
    ("float3", [float32([1, 2])], "host array of float32"),
    ("int3", [uint32([1, 2, 2**31])], 'field "z".*outside its range'),
    ("float", [np.void(b"12345678")], "has 4 bytes, and got 8"),
    ("float", [np.longdouble(1)], "no number"),
    ("int", [unittest.mock.Mock(spec=int)], "int"),
]
SIGNATURES = [case[0] for case in CONVERTED + REFUSED]
TYPES = """
#include <cuda/std/complex>
#include <cuda_bf16.h>
#include <thrust/complex.h>
enum class Colour : short { red };
struct Wrapped { float value; };
"""
MODULES = {
    linkage: Echoes(SIGNATURES, typed=True, linkage=linkage, prelude=PRELUDE + TYPES)
    for linkage in ('extern "C"', "")
}

each_linkage = pytest.mark.parametrize("linkage", MODULES)


def assert_arrives(kernel, given, expected):
    wanted = as_bytes(*expected)
    assert received(lambda out: kernel(out, *given, block=1), len(wanted)) == wanted


@each_linkage
@pytest.mark.parametrize(("signature", "given", "expected"), CONVERTED)
def test_converted(linkage, signature, given, expected):
    assert_arrives(MODULES[linkage][signature], given, expected)


@each_linkage
@pytest.mark.parametrize(("signature", "given", "message"), REFUSED)
def test_refused(linkage, signature, given, message):
    with pytest.raises(ArgumentError, match=message):
        MODULES[linkage][signature](drv.mem_alloc(64), *given, block=1)


@each_linkage
def test_a_plan_holds_only_within_its_bounds(linkage):
    for signature, right, wrong in [
        ("int", 1, 2**31),
        ("float", 1.0, 1e39),
        ("float *", 2**20, 16),
        ("float3", (1, 2, 3), (1, 2)),
        ("float3", float32([1, 2, 3]), float32([1, 2])),
        ("int3", uint32([1, 2, 3]), uint32([1, 2, 2**31])),
        ("dim3", {"x": 1, "y": 2, "z": 3}, {"x": 1, "y": 2, "w": 3}),
    ]:
        kernel, out = MODULES[linkage][signature], drv.mem_alloc(64)
        for _ in range(2):
            kernel(out, right, block=1)
            with pytest.raises(ArgumentError):
                kernel(out, wrong, block=1)


@pytest.mark.parametrize(
    ("signature", "format", "right", "arrives", "wrong"),
    [
        ("int", "PI", 7, int32(7), 2**31),
        ("int", "Pq", -7, int32(-7), 2**31),
        ("unsigned", "Pi", 7, uint32(7), -1),
        ("long", "Pi", -7, int64(-7), 2**31),
        ("bool", "PB", 1, b"\1", 2),
        ("float *", "PP", 2**20, uint64(2**20), 16),
        ("float", "Pf", np.inf, float32(np.inf), 1e39),
    ],
)
def test_prepared_calls_check_ranges(signature, format, right, arrives, wrong):
    kernel, wanted = MODULES[""][signature].prepare(format), as_bytes(arrives)
    assert received(lambda out: kernel.prepared_call(1, 1, out, right), len(wanted)) == wanted
    with pytest.raises((ArgumentError, _pvt_struct.error)):
        kernel.prepared_call(1, 1, drv.mem_alloc(8), wrong)


@pytest.mark.parametrize("flag", [True, np.False_])
def test_a_flag_is_no_address(flag):
    with pytest.raises(ArgumentError, match=r"is a pointer.* no address"):
        MODULES[""]["float *"](drv.mem_alloc(8), flag, block=1)


@each_linkage
@pytest.mark.parametrize(
    ("signature", "format", "better"),
    [
        ("double", "Pi", "d"),
        ("double", "Pf", "d"),
        ("float", [np.intp, np.float64], "f"),
        ("unsigned", "Pf", "I"),
        ("float *", "Pi", "P"),
        ("float *", "Pd", "P"),
        ("__half", "PH", "e"),
        ("__nv_bfloat16", "Pe", "2s"),
        ("cuFloatComplex", "Pd", "F"),
        ("float2", "Pq", "8s"),
        ("float2", "P4s", "8s"),
    ],
)
def test_prepare_refuses_a_format_that_does_not_suit(linkage, signature, format, better):
    kernel = MODULES[linkage][signature]
    for _ in range(2):
        with pytest.raises(ArgumentError, match=rf' p\d\): .* with "{better}"'):
            kernel.prepare(format)
    kernel.prepare(f"P{better}")


@pytest.mark.parametrize(("signature", "format"), [("float2", "P2f"), ("int, float", "16s")])
def test_prepare_needs_one_code_for_each_parameter(signature, format):
    with pytest.raises(ArgumentError, match="one code for each parameter"):
        MODULES[""][signature].prepare(format)


def test_format_that_a_program_has_set_itself():
    kernel = MODULES[""]["float"]
    kernel.arg_format = "Pi"
    with pytest.raises(ArgumentError, match='with "f"'):
        kernel.prepared_call(1, 1, drv.mem_alloc(8), 3)


@pytest.mark.parametrize("types", ["i" * 10**6, [np.int32] * 10**6], ids=["format", "list"])
def test_far_too_long_a_format(types):
    with pytest.raises(_pvt_struct.error, match="too long"):
        MODULES[""]["int"].prepare(types)


@pytest.mark.parametrize(
    ("signature", "format"),
    [
        ("int, float", "QIf"),
        ("long", "Pi"),
        ("size_t", "PP"),
        ("float2", "PF"),
        ("char, float4", "Pb7x16s"),
    ],
)
def test_prepare_takes_other_formats(signature, format):
    assert MODULES[""][signature].prepare(format).arg_format == format
