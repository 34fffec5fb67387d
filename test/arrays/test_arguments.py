"""Where values go when only the parameters' sizes are known. Parameters follow a first pointer."""

import weakref

import numpy as np
import pytest
from kernels import ONE, Echoes, Index, as_bytes, pycuda_alone, received, small
from numpy import (
    complex64,
    complex128,
    float16,
    float32,
    float64,
    int8,
    int16,
    int32,
    int64,
    uint64,
)
from pycuda import _pvt_struct, gpuarray, tools
from pycuda import driver as drv

from pycuda_coop import ArgumentError

RECORD = np.array((3, 4), [("a", "f8"), ("b", "i4")])
INT4 = gpuarray.vec.make_int4(1, 2, 3, 4)
ADDRESS = np.uintp(0x7F1234567800)

CORRECTED = [
    ("int4", [INT4], [INT4]),
    ("cuDoubleComplex", [complex128(3 + 4j)], [complex128(3 + 4j)]),
    ("int, cuFloatComplex", [int32(1), complex64(3 + 4j)], [int32(1), complex64(3 + 4j)]),
    ("int, Record", [int32(1), RECORD], [int32(1), RECORD, bytes(4)]),
    ("int, Record", [int32(1), RECORD[()]], [int32(1), RECORD, bytes(4)]),
    ("__half", [float16(3)], [float16(3)]),
    ("bool", [np.True_], [b"\1"]),
    ("size_t, int", [int32(7), int32(8)], [int64(7), int32(8)]),
    ("int, short, long", [int16(1), int16(2), int64(3)], [int32(1), int16(2), int64(3)]),
    ("char, char, long", [int32(1), int32(2), int64(3)], [b"\1\2", int64(3)]),
    ("float *", [None], [bytes(8)]),
    (
        "Five, Five, long",
        [np.void(b"abcde"), np.void(b"fghij"), int64(3)],
        [b"abcde\0\0\0fghij\0\0\0", int64(3)],
    ),
    # With PyCUDA alone, the upper bytes of these are whatever an earlier launch left there.
    ("size_t", [int32(7)], [int64(7)]),
    ("int", [int8(3)], [int32(3)]),
]
RIGHT_IN_PYCUDA = [
    ("int, pycuda::complex<float>", [int32(1), complex64(3 + 4j)], [int32(1), complex64(3 + 4j)]),
    ("int4", [float32(0), float32(0), INT4], [INT4]),
    ("int, int", [int64(5 << 32 | 6)], [int32(6), int32(5)]),
    ("int, float *", [int64(3), ADDRESS], [int32(3), ADDRESS]),
    ("int, float *", [int64(-3), ADDRESS], [int32(-3), ADDRESS]),
    (
        "float2, int, int",
        [float32(1), float32(2), int64(5 << 32 | 6)],
        [float32([1, 2]), int32([6, 5])],
    ),
    ("int4, int, int", [int64(0), INT4, int64(5 << 32 | 6)], [INT4, int32([6, 5])]),
    ("int, short, short", [int16(1), int16(0), int32(3 << 16 | 2)], [int32(1), int16([2, 3])]),
    ("int, int", [int32([5, 6])], [int32([5, 6])]),
    ("bool", [np.uint8(1)], [b"\1"]),
    ("__half", [np.uint16(0x4200)], [float16(3)]),
]
REFUSED = [
    ("size_t", [int32(-7)], "parameter 1 .* 8 bytes, got int32 .*negative"),
    ("float, float *", [float64(3), ADDRESS], "parameter 1 .* has 4 bytes, got float64"),
    ("int", [int64(3)], r'parameter 1 of "echo\d+" has 4 bytes, got int64 \(8 bytes\)'),
    ("int, float *", [int64(2**40), ADDRESS], "parameter 1 .* does not fit"),
    ("double", [float32(3)], "has 8 bytes, got float32"),
    ("int", [int32(1), int32(2)], "takes 2 arguments in 12 bytes, and got 3 in 16"),
    ("int", [3], "#1 .* Python int has no size.*SourceModule"),
    ("double", [3.0], "#1 .* Python float has no size"),
    ("int", ["3"], "#1 .* str is no number"),
    ("Twelve", [int8([1, 2])], "has 12 bytes, got ndarray"),
    ("float *", [float32([1])], "host array goes by value"),
    ("float *", [np.zeros(100)], "host array goes by value"),
    ("float *", [np.zeros(10**6)], "no kernel takes more than 32764"),
]
PREPARED = [
    ("float2", "P2f", [1, 2.0], [float32([1, 2])]),
    ("Twelve", "P12s", [b"short"], [b"short", bytes(7)]),
    ("Twelve", "P12s", [b"rather too long"], [b"rather too l"]),
    ("Twelve", "P12p", [b"abc"], [b"\3abc", bytes(8)]),
    ("int, int", "P4xi", [7], [int32([0, 7])]),
    ("int", "Qi", [int64(-5)], [int32(-5)]),
    ("float *", "PP", [Index(int(ADDRESS))], [ADDRESS]),
    ("float *", "PP", [0], [bytes(8)]),
    ("float *", "PP", [None], [bytes(8)]),
    ("float *", [np.intp, np.intp], [ADDRESS], [ADDRESS]),
    ("int, float *", [None, int, float], [3, ADDRESS], [int32(3), ADDRESS]),
    ("int, Record", [np.uintp, int32, RECORD.dtype], [1, RECORD], [int32(1), RECORD, bytes(4)]),
    ("cuDoubleComplex", "PD", [3 + 4j], [complex128(3 + 4j)]),
    ("int, cuFloatComplex", "PiF", [1, np.array(3 + 4j)], [int32(1), complex64(3 + 4j)]),
    ("__half", "Pe", [3], [float16(3)]),
    ("bool", "P?", [[0]], [b"\1"]),
    ("char, char, long", "Pcbn", [b"a", -1, -2], [b"a\xff", int64(-2)]),
]
MANY = ", ".join(["float *"] * 2 + ["float"] * 4 + ["unsigned"] * 44)
ECHOES = Echoes([MANY, *(case[0] for case in CORRECTED + RIGHT_IN_PYCUDA + REFUSED + PREPARED)])

both_ways = pytest.mark.parametrize("cooperative", [False, True])


def assert_direct(signature, given, expected, **keywords):
    kernel, wanted = ECHOES[signature], as_bytes(*expected)
    assert received(lambda out: kernel(out, *given, block=ONE, **keywords), len(wanted)) == wanted


@both_ways
@pytest.mark.parametrize(("signature", "given", "expected"), CORRECTED + RIGHT_IN_PYCUDA)
def test_direct(signature, given, expected, cooperative):
    assert_direct(signature, given, expected, cooperative=cooperative)


@pytest.mark.parametrize(("signature", "given", "expected"), RIGHT_IN_PYCUDA)
def test_pycuda_alone_agrees(signature, given, expected):
    with pycuda_alone():
        assert_direct(signature, given, expected)


@both_ways
@pytest.mark.parametrize(("signature", "given", "message"), REFUSED)
def test_refused(signature, given, message, cooperative):
    with pytest.raises(ArgumentError, match=message):
        ECHOES[signature](drv.mem_alloc(64), *given, block=ONE, cooperative=cooperative)


def test_pycuda_alone_refuses_too_many_bytes():
    with pycuda_alone(), pytest.raises(drv.LaunchError, match="too many resources"):
        ECHOES["int"](drv.mem_alloc(64), int64(3), block=ONE)


@both_ways
@pytest.mark.parametrize(("signature", "format", "given", "expected"), PREPARED)
def test_prepared(signature, format, given, expected, cooperative):
    call, wanted = ECHOES[signature].prepare(format).prepared_call, as_bytes(*expected)
    assert (
        received(lambda out: call(ONE, ONE, out, *given, cooperative=cooperative), len(wanted))
        == wanted
    )


@both_ways
def test_long_format(cooperative):
    call = ECHOES[MANY].prepare("3P 4f 34I 10I").prepared_call
    wanted = as_bytes(uint64([1, 2]), float32([3, 4, 5, 6]), np.arange(44, dtype="u4"))
    given = (1, 2, 3, 4, 5, 6, *range(44))
    assert (
        received(lambda out: call(ONE, ONE, out, *given, cooperative=cooperative), len(wanted))
        == wanted
    )


def test_assigned_format_takes_effect():
    kernel = ECHOES["int"].prepare("Pi")
    assert received(lambda out: kernel.prepared_call(ONE, ONE, out, 1), 4) == as_bytes(int32(1))
    kernel.arg_format = "Pf"
    assert received(lambda out: kernel.prepared_call(ONE, ONE, out, 1), 4) == as_bytes(float32(1))


@pytest.mark.parametrize(
    ("format", "value", "message"),
    [
        ("Pi", 1.0, "argument 1 .* not an integer"),
        ("Pi", int64(2**31), "-2147483648 to 2147483647"),
        ("PI", -1, "0 to 4294967295"),
        ("PP", 2**64, "out of range"),
        ("PP", "here", "not an integer or a device array"),
        ("Pf", "1", "not a float"),
        ("Pe", 1e6, "65504"),
        ("PF", None, "not a complex"),
        ("P4s", "text", "not a bytes object"),
        ("Pc", b"ab", "length 1"),
        ("Pii", 1, "pack requires exactly 3 arguments"),
    ],
)
def test_packing_errors_keep_their_class(format, value, message):
    with pytest.raises(_pvt_struct.error, match=message):
        small("store").prepare(format).prepared_call(ONE, ONE, 0, value)


def test_host_array_as_a_prepared_pointer():
    with pytest.raises(ArgumentError, match="host memory"):
        small("store").prepare("Pi").prepared_call(ONE, ONE, np.zeros(4), 1)


def test_long_double_keeps_its_error_class():
    with pytest.raises(_pvt_struct.error, match="longdouble"):
        small("store")(None, np.longdouble(1), block=ONE)


def test_missing_value_warns_once_in_a_plain_launch():
    kernel = ECHOES["int, int"]
    with pytest.warns(UserWarning, match="parameter 2 .* gets no value") as caught:
        first = received(lambda out: kernel(out, int32(5), block=ONE), 8)
    assert caught[0].filename == __file__
    assert (
        first
        == received(lambda out: kernel(out, int32(5), block=ONE), 8)
        == as_bytes(int32([5, 0]))
    )


@pytest.mark.parametrize("new", [{"cooperative": True}, {"grid": "max"}, {"grid": 1}])
def test_missing_value_is_an_error_in_a_new_kind_of_call(new):
    with pytest.raises(ArgumentError, match=r"parameter 2 .* gets no value"):
        ECHOES["int, int"](drv.mem_alloc(8), int32(5), block=ONE, **new)


def test_no_values_at_all_are_an_error():
    with pytest.raises(ArgumentError, match=r"parameter 0 .* gets no value"):
        ECHOES["int"](block=ONE)


def test_parameter_in_an_alignment_gap_counts_as_missing():
    with pytest.raises(ArgumentError, match=r"parameter 2 .* gets no value"):
        ECHOES["char, char, long"](
            drv.mem_alloc(16), int8(1), int64(2), block=ONE, cooperative=True
        )


class WithGpudata:
    def __init__(self, gpudata):
        self.gpudata = gpudata


class WithInterface:
    def __init__(self, array):
        self.__cuda_array_interface__ = array.__cuda_array_interface__


def pointer_cases():
    array = gpuarray.empty(8, float32)
    address = int(array.gpudata)
    pooled = tools.DeviceMemoryPool().allocate(32)
    managed = drv.managed_empty(8, float32, mem_flags=drv.mem_attach_flags.GLOBAL)
    return {
        "allocation": (array.gpudata, address),
        "array": (array, address),
        "proxy": (weakref.proxy(array.gpudata), address),
        "view": (array[2:], address + 8),
        "empty": (gpuarray.empty(0, float32), 0),
        "gpudata": (WithGpudata(array.gpudata), address),
        "interface": (WithInterface(array), address),
        "pooled": (pooled, int(pooled)),
        "managed": (managed, int(managed.base)),
        "managed allocation": (managed.base, int(managed.base)),
    }


@pytest.mark.parametrize("prepared", [False, True])
def test_pointers(prepared):
    kernel = ECHOES["float *"].prepare("PP")
    for name, (value, address) in pointer_cases().items():

        def launch(out, value=value):
            kernel.prepared_call(ONE, ONE, out, value) if prepared else kernel(
                out, value, block=ONE
            )

        assert received(launch, 8) == as_bytes(uint64(address)), name


@pytest.mark.parametrize(
    "wrap",
    [lambda array: array.gpudata, lambda array: array, lambda array: WithGpudata(array.gpudata)],
)
@pytest.mark.parametrize("is_pooled", [False, True])
def test_freed_allocation(wrap, is_pooled):
    allocator = drv.DeviceMemoryPool().allocate if is_pooled else drv.mem_alloc
    array = gpuarray.empty(1, int32, allocator)
    array.gpudata.free()
    store = small("store").prepare("Pi")
    with pytest.raises(ArgumentError, match="freed"):
        store(wrap(array), int32(1), block=ONE)
    with pytest.raises(ArgumentError, match="freed"):
        store.prepared_call(ONE, ONE, wrap(array), 1)


@pytest.mark.parametrize("format", ["PP", "QQ", [np.intp, np.intp], [np.uintp, np.uintp]])
def test_each_spelling_of_a_pointer_takes_arrays(format):
    call, array = ECHOES["float *"].prepare(format).prepared_call, gpuarray.empty(1, float32)
    for value, address in [(array, array.ptr), (None, 0)]:
        assert received(lambda out, v=value: call(1, 1, out, v), 8) == as_bytes(uint64(address))


def test_pycudas_own_kernels_take_no_address_for_a_number():
    array = gpuarray.empty(4, int64)
    for value in (None, array, gpuarray.empty((), int64)):
        with pytest.raises(_pvt_struct.error, match="not an integer"):
            array.fill(value)
