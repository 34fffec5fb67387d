"""The array and stream protocols, with stand-ins. gpu/test_other_libraries.py has the real ones."""

import ctypes
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from kernels import FORMS, Echoes, as_bytes, call, received, small
from pycuda import driver as drv
from stand_ins import DLPackArray, interface_array

from pycuda_coop import ArgumentError, capture

ECHO = Echoes(["float *"])
SEVEN = np.int32(7)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("versioned", [False, True])
def test_dlpack(form, versioned):
    array = DLPackArray(versioned=versioned)
    references = sys.getrefcount(array.array)
    address = received(lambda out: call(ECHO["float *"], form, out, array, format="PP"), 8)
    assert address == as_bytes(np.uintp(array.array.ctypes.data))
    assert array.streams == [1]
    references_after = sys.getrefcount(array.array)
    assert references_after == references


def test_dlpack_gets_the_launch_stream_and_its_offset_counts():
    class Offset(DLPackArray):
        def __dlpack__(self, *, stream, **_):
            capsule = super().__dlpack__(stream=stream)
            pointer = ctypes.PYFUNCTYPE(ctypes.c_size_t, ctypes.py_object, ctypes.c_char_p)(
                ("PyCapsule_GetPointer", ctypes.pythonapi)
            )(capsule, b"dltensor")
            ctypes.c_uint64.from_address(pointer + 40).value = 12
            return capsule

    array, stream = Offset(), drv.Stream()
    address = received(lambda out: ECHO["float *"](out, array, block=1, stream=stream), 8)
    assert address == as_bytes(np.uintp(array.array.ctypes.data + 12))
    assert array.streams == [stream.handle]


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    ("array", "message"),
    [
        (DLPackArray(1), "host memory"),
        (DLPackArray(3), "host memory"),
        (DLPackArray(10), "DLPack type 10"),
        (
            SimpleNamespace(__dlpack_device__=lambda: (2, 0), __dlpack__=lambda **_: 5),
            "not a tensor",
        ),
        (interface_array(stream=-1), "no handle"),
        (interface_array(data=None), "malformed"),
        (interface_array(data=(2**70, False)), "past 64 bits"),
    ],
)
def test_unusable_array(form, array, message):
    with pytest.raises(ArgumentError, match=f' 0 of "store".*{message}'):
        call(small("store"), form, array, SEVEN)


def test_array_with_an_index_is_an_array_only_for_p(recorder):
    class Tensor:
        __cuda_array_interface__ = interface_array().__cuda_array_interface__

        def __index__(self):
            return 5

    for format in ("PP", "Pl"):
        ECHO["float *"].prepare(format).prepared_call(1, 1, None, Tensor())
    values = [launch.parameters[1] for launch in recorder.take_launches()]
    assert values == [as_bytes(np.int64(1 << 40)), as_bytes(np.int64(5))]


@pytest.mark.parametrize("form", ["__call__", "prepared_async_call"])
def test_the_producers_stream_is_ordered_both_ways(recorder, form):
    producer, ours = drv.Stream(), drv.Stream()
    call(small("store"), form, interface_array(producer.handle), SEVEN, stream=ours)
    assert [(record.entry, record.stream) for record in recorder.take_records()] == [
        ("cuEventRecord", producer.handle),
        ("cuStreamWaitEvent", ours.handle),
        ("cuLaunchKernel", ours.handle),
        ("cuEventRecord", ours.handle),
        ("cuStreamWaitEvent", producer.handle),
    ]


def test_stream_zero_is_the_legacy_stream(recorder):
    small("store")(interface_array(0), SEVEN, block=1, stream=drv.Stream())
    zero = [record.entry for record in recorder.take_records()]
    small("store")(interface_array(1), SEVEN, block=1, stream=drv.Stream())
    assert zero == [record.entry for record in recorder.take_records()]
    assert "cuStreamWaitEvent" in zero


def test_no_ordering_where_none_is_needed(recorder):
    stream = drv.Stream()
    for producer, ours in [(None, stream), (1, None), (stream.handle, stream)]:
        small("store")(interface_array(producer), SEVEN, block=1, stream=ours)
        assert len(recorder.take_records()) == 1


def test_foreign_arrays_in_a_capture(recorder):
    outside, dlpack = drv.Stream(), DLPackArray()
    with capture() as graph:
        for array in (interface_array(1), interface_array(outside.handle), dlpack):
            small("store")(array, SEVEN, block=1)
    assert (len(graph.nodes), dlpack.streams) == (3, [-1])


@pytest.mark.parametrize(
    "wrap",
    [
        lambda handle: SimpleNamespace(__cuda_stream__=lambda: (0, handle)),
        lambda handle: SimpleNamespace(__cuda_stream__=(0, handle)),
        lambda handle: SimpleNamespace(cuda_stream=handle),
    ],
)
def test_foreign_streams(recorder, wrap):
    stream = drv.Stream()
    for form in ("__call__", "prepared_async_call"):
        for handle in (stream.handle, 0):
            call(small("nothing"), form, format="", stream=wrap(handle))
            assert recorder.take_launch().stream == handle


@pytest.mark.parametrize(
    ("stream", "error", "message"),
    [
        (12345, TypeError, "stream must be .* not int"),
        (SimpleNamespace(__cuda_stream__=lambda: (1, 0)), TypeError, "version 1"),
        (SimpleNamespace(cuda_stream=-1), ValueError, "no address"),
    ],
)
def test_bad_stream(stream, error, message):
    with pytest.raises(error, match=message):
        small("nothing")(block=1, stream=stream)


def test_in_and_out_wait_for_a_foreign_stream(recorder):
    stream = drv.Stream(1)
    small("store")(
        drv.InOut(np.zeros(1)), SEVEN, block=1, stream=SimpleNamespace(cuda_stream=stream.handle)
    )
    assert [record.entry for record in recorder.take_records()] == [
        "cuMemcpyHtoD",
        "cuEventRecord",
        "cuStreamWaitEvent",
        "cuLaunchKernel",
        "cuStreamSynchronize",
        "cuMemcpyDtoH",
    ]
