"""An array is compared with the pointer that it is passed for."""

import numpy as np
import pytest
from harness import run_script
from kernels import FORMS, PRELUDE, Echoes, call, received, small
from ml_dtypes import bfloat16, float8_e4m3fn, float8_e5m2
from pycuda import driver as drv
from pycuda import gpuarray
from stand_ins import ADDRESS, interface_array

from pycuda_coop import ArgumentError, SourceModule

TYPES = """
#include <cuda_bf16.h>
#include <cuda_fp8.h>
struct Point { float x, y, z; };
struct Mask { const float *values; };
union Any { int i; float f; };
using Rows = float (*)[3];
using Planes = float (*)[4][3];
using VectorRows = float2 (*)[3];
enum Colour { red };
"""
RECORD = np.dtype([("a", "f8"), ("b", "i4")], align=True)
SUITABLE = [
    ("const float *", "f4"),
    ("void *", "f8"),
    ("char *", "f8"),
    ("unsigned char *", "i1"),
    ("void *", "u1"),
    ("double *", "V8"),
    ("unsigned *", "i4"),
    ("long *", "u8"),
    ("long *", "M8[s]"),
    ("bool *", "?"),
    ("unsigned char *", "?"),
    ("Colour *", "i4"),
    ("__half *", "f2"),
    ("__half2 *", "f2"),
    ("__nv_bfloat16 *", bfloat16),
    ("__nv_bfloat16 *", "V2"),
    ("__nv_fp8_e4m3 *", float8_e4m3fn),
    ("float4 *", "f4"),
    ("float4 *", gpuarray.vec.float4),
    ("float4 *", "c8"),
    ("const float *", gpuarray.vec.float4),
    ("const float *", "c8"),
    ("cuComplex *", "c8"),
    ("pycuda::complex<double> *", "c16"),
    ("pycuda::complex<double> *", "f8"),
    ("Point *", "f4"),
    ("Point *", "f4,f4,f4"),
    ("Rows", "f4"),
    ("Record *", RECORD),
    ("Any *", "f4"),
    ("float **", "u8"),
]
UNSUITABLE = [
    ("const float *", "f8", r"is const float\*, and got an array of float64.*np.float32"),
    ("const float *", "i4", "int32"),
    ("const float *", ">f4", ">f4"),
    ("int *", "i8", r"int\*, and got an array of int64"),
    ("int *", "?", "bool"),
    ("unsigned char *", "f4", "float32"),
    ("__half *", bfloat16, "bfloat16"),
    ("__nv_bfloat16 *", "f2", "float16"),
    ("float4 *", "f8", "float64"),
    ("cuComplex *", "c16", "complex128"),
    ("Point *", "f8", "float64"),
    ("Point *", gpuarray.vec.float4, r"Point\*"),
    ("Rows", "f8", "float64"),
    ("Record *", "f8,i4", r"Record\*"),
    ("Record *", "f8", r"Record\*"),
    ("float **", "f8", "float64"),
    ("const float *", "u1", r"x.view\(np.float32\).*x.astype\(np.float32\)"),
    ("double *", "i1", r"x.view\(np.float64\)"),
    ("Record *", "u1", r'x.view\(module.get_dtype\("Record"\)\)'),
    ("__half *", "u2", r"x.view\(np.float16\)"),
    ("__nv_bfloat16 *", "u2", "uint16"),
    ("unsigned short *", "f2", "float16"),
    ("__nv_fp8_e4m3 *", float8_e5m2, "float8_e5m2"),
    ("size_t", "f8", "is a number, and got a GPUArray.*x.ptr"),
    ("int", "i4", "is a number, and got a GPUArray"),
]
ECHOES = Echoes(
    [
        "Mask",
        "float *",
        "Point",
        "Record",
        "Planes",
        "VectorRows",
        *(case[0] for case in SUITABLE + UNSUITABLE),
    ],
    typed=True,
    prelude=PRELUDE + TYPES,
)


def launch(kernel, array, form="__call__"):
    call(kernel, form, drv.mem_alloc(16), array, format="PP")


@pytest.mark.parametrize(("signature", "dtype"), SUITABLE, ids=str)
def test_no_false_alarm(signature, dtype):
    array, kernel = gpuarray.empty(12, dtype), ECHOES[signature]
    assert received(lambda out: kernel(out, array, block=1), 8) == np.uintp(array.ptr).tobytes()


@pytest.mark.parametrize(("signature", "dtype", "message"), UNSUITABLE, ids=str)
def test_wrong_dtype(signature, dtype, message):
    with pytest.raises(ArgumentError, match=rf'parameter 1 of "echo\d+" \(.* p0\).*{message}'):
        launch(ECHOES[signature], gpuarray.empty(12, dtype))


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    "view", [lambda x: x[:, 1], lambda x: x[::2], lambda x: x.T, lambda x: x[::-1]]
)
def test_wrong_layout(form, view):
    kernel, array = ECHOES["float *"], gpuarray.empty((4, 6), np.float32)
    for fine in (array, array[1:], array[1:2].T, array[2], array[:0], array[1, 1]):
        launch(kernel, fine, form)
    with pytest.raises(ArgumentError, match="not C-contiguous"):
        launch(kernel, view(array), form)


def test_alignment():
    kernel, array = ECHOES["float4 *"], gpuarray.empty(12, np.float32)
    launch(kernel, array[4:])
    with pytest.raises(ArgumentError, match="not a multiple of 16"):
        launch(kernel, array[2:])


def test_read_only():
    array = interface_array(typestr="<f4", data=(ADDRESS, True))
    launch(ECHOES["const float *"], array)
    with pytest.raises(ArgumentError, match="not const, and got a read-only array"):
        launch(ECHOES["float *"], array)


@pytest.mark.parametrize("handler", [drv.In, drv.Out, drv.InOut])
def test_handlers(handler):
    with pytest.raises(ArgumentError, match="float64"):
        launch(ECHOES["float *"], handler(np.zeros(4)))
    with pytest.raises(ArgumentError, match="not C-contiguous"):
        launch(ECHOES["float *"], handler(np.zeros((2, 2), np.float32).T))


def test_pointer_field():
    with pytest.raises(ArgumentError, match=r'field "values" is const float\*.* float64'):
        launch(ECHOES["Mask"], {"values": gpuarray.empty(4, np.float64)})


@pytest.mark.parametrize("form", FORMS)
def test_a_mistake_is_refused_every_time(recorder, form):
    kernel, floats = ECHOES["float *"], gpuarray.empty((4, 4), np.float32)
    for _ in range(3):
        launch(kernel, floats, form)
        recorder.take_launch()
        for wrong in (gpuarray.empty(4, np.float64), floats.T, floats[:, 1]):
            with pytest.raises(ArgumentError):
                launch(kernel, wrong, form)
        assert recorder.take_launches() == []


def test_fortran_order_has_its_own_remedy():
    array = gpuarray.empty((4, 6), np.float32, order="F")
    with pytest.raises(ArgumentError, match=r"Fortran order.*x\.T"):
        launch(ECHOES["float *"], array)
    launch(ECHOES["float *"], array.T)


def test_mask():
    with pytest.raises(ArgumentError, match="with a mask"):
        launch(ECHOES["float *"], interface_array(typestr="<f4", mask=interface_array()))


@pytest.mark.parametrize(
    ("signature", "right", "wrong"),
    [
        ("Rows", [(5, 3), (2, 5, 3), (9,)], [(3, 5), (5, 6), (2, 3, 4)]),
        ("Planes", [(7, 4, 3), (4, 3), (24,)], [(7, 3, 4), (3, 4), (7, 12)]),
        ("VectorRows", [(5, 3, 2), (5, 6)], [(5, 3), (5, 4, 2)]),
    ],
)
def test_shape_of_rows(signature, right, wrong):
    kernel = ECHOES[signature]
    for _ in range(2):
        for shape in right:
            launch(kernel, gpuarray.empty(shape, np.float32))
        for shape in wrong:
            with pytest.raises(ArgumentError, match="whose rows have the shape"):
                launch(kernel, gpuarray.empty(shape, np.float32))
    with pytest.raises(ArgumentError, match="whose rows have the shape"):
        kernel(drv.mem_alloc(8), drv.In(np.zeros(wrong[0], np.float32)), block=1)


def test_huge_pointees_are_not_walked():
    """To list their scalars would take far longer than any test."""
    module = SourceModule("""
    struct Cell { float mass; int id; };
    struct Huge { double scale; Cell cells[1 << 27]; };
    __global__ void planes(float (*p)[1 << 25][1 << 25]) {}
    __global__ void huge(Huge *p) { if (p == nullptr) p->scale = 0; }""")
    module.get_function("planes")(gpuarray.empty(4, np.float32), block=1)
    dtype = module.get_dtype("Huge")
    array = gpuarray.GPUArray(1, dtype, gpudata=drv.mem_alloc(8))
    module.get_function("huge")(array, block=1)
    swapped = np.dtype([("scale", "f8"), ("cells", "i4, f4", 1 << 27)])
    with pytest.raises(ArgumentError, match="misread"):
        module.get_function("huge")(gpuarray.GPUArray(1, swapped, gpudata=array.gpudata), block=1)


def test_first_gpuarray_of_a_process_in_a_capture():
    run_script("""
        import numpy as np, pycuda.autoinit, pycuda_coop
        from pycuda import gpuarray
        from pycuda_coop._arguments.argument_types import classify
        with pycuda_coop.capture():
            assert classify(gpuarray.GPUArray)[0] == "gpu_array"
    """)


def test_switched_off_or_unknown_types():
    kernel, array = ECHOES["float *"], gpuarray.empty(4, np.float64)[::2]
    assert kernel.check_arrays is True
    kernel.check_arrays = False
    launch(kernel, array)
    small("store")(array, np.int32(1), block=1)
    kernel.check_arrays = True
    with pytest.raises(ArgumentError):
        launch(kernel, array)
    with pytest.raises(ValueError, match="True or False"):
        kernel.check_arrays = "no"


def managed():
    array = drv.managed_empty(8, np.float32, mem_flags=drv.mem_attach_flags.GLOBAL)
    return array, int(array.base)


def mapped():
    array = drv.pagelocked_empty(8, np.float32, mem_flags=drv.host_alloc_flags.DEVICEMAP)
    return array, array.base.get_device_pointer()


@pytest.mark.parametrize("make", [managed, mapped])
@pytest.mark.parametrize("typed", [False, True])
@pytest.mark.parametrize("form", FORMS[:2])
def test_managed_and_mapped_views_are_addresses(make, typed, form):
    (array, address), kernel = make(), Echoes(["float *"], typed=typed, prelude="")["float *"]
    for view, offset in [(array, 0), (array[2:], 8), (array[6:], 24), (array.reshape(2, 4)[1], 16)]:
        sent = received(lambda out, v=view: call(kernel, form, out, v, format="PP"), 8)
        assert sent == np.uintp(address + offset).tobytes()


@pytest.mark.parametrize("make", [managed, mapped])
def test_such_a_view_still_goes_by_value_for_a_struct(make):
    array = make()[0]
    array[:] = np.arange(8)
    sent = received(lambda out: ECHOES["Point"](out, array[2:5], block=1), 12)
    assert sent == np.float32([2, 3, 4]).tobytes()
