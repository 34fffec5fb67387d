"""Each library's reader and streams, with stand-ins. The real ones are tested in gpu/."""

import abc
import sys
import threading
import time
import weakref
from types import SimpleNamespace

import numpy as np
import pytest
import stand_ins
from kernels import FORMS, Echoes, call, eventually, foreign_capture, small
from pycuda import driver as drv
from stand_ins import (
    CuPyArray,
    DLPackArray,
    Exchanged,
    ExchangedAsManaged,
    JaxArray,
    OldTensor,
    StandIn,
    Tensor,
    interface_array,
)

from pycuda_coop import AccessPolicyWindow, ArgumentError, capture

pytestmark = pytest.mark.recording
SEVEN = np.int32(7)
ECHOES = Echoes(["const float *", "float *", "const float2 *"], typed=True, prelude="")
WITH_STREAMS = [Exchanged, ExchangedAsManaged, Tensor, OldTensor, CuPyArray]
each_reader = pytest.mark.parametrize("kind", [*WITH_STREAMS, JaxArray])
each_with_streams = pytest.mark.parametrize("kind", WITH_STREAMS)


@pytest.fixture(autouse=True)
def _libraries(monkeypatch):
    for name, module in stand_ins.MODULES.items():
        monkeypatch.setitem(sys.modules, name, module)


@pytest.fixture
def current(monkeypatch):
    stream = drv.Stream(1)
    monkeypatch.setattr(StandIn, "current_stream", stream.handle)
    return stream


def floats(count=4):
    return np.zeros(count, np.float32)


def steps(recorder):
    return [(record.entry, record.stream) for record in recorder.take_records()]


@each_reader
@pytest.mark.parametrize("form", FORMS)
def test_address(recorder, kind, form):
    array = kind(floats()[1:])
    references = sys.getrefcount(array)
    call(ECHOES["const float *"], form, None, array, format="PP")
    assert recorder.take_launch().parameters[1] == np.uintp(array.address).tobytes()
    assert sys.getrefcount(array) == references
    assert AccessPolicyWindow(array).num_bytes == 12


@each_reader
@pytest.mark.parametrize(
    ("array", "message"),
    [
        (np.zeros(4), "const float\\*, and got an array of float64"),
        (np.zeros(4, np.int32), "array of int32"),
        (floats()[::2], "not C-contiguous"),
        (floats().reshape(2, 2).T, "not C-contiguous"),
    ],
)
def test_checks(kind, array, message):
    with pytest.raises(ArgumentError, match=message):
        ECHOES["const float *"](None, kind(array), block=1)


@pytest.mark.parametrize("kind", [Tensor, OldTensor])
@pytest.mark.parametrize("flag", ["conjugate", "negative"])
def test_pending_view(kind, flag):
    """Only the imaginary part of a conjugate can be negated."""
    numbers = np.zeros(2, np.complex64)
    array = kind(numbers if flag == "conjugate" else numbers.imag[1:])
    kernel = ECHOES["const float *"]
    kernel(None, array, block=1)
    setattr(array, flag, True)
    with pytest.raises(ArgumentError, match="resolve_conj"):
        kernel(None, array, block=1)


@pytest.mark.parametrize("kind", [Exchanged, CuPyArray])
def test_array_on_another_device(kind):
    with pytest.raises(ArgumentError, match="on device 1, which this context cannot reach"):
        ECHOES["float *"](None, kind(floats(), (2, 1)), block=1)
    peer, memory = kind(floats(), (2, 1)), drv.mem_alloc(16)
    peer.array = np.frombuffer(memory.as_buffer(16), np.float32)
    peer.address = int(memory)
    ECHOES["float *"](None, peer, block=1)


@pytest.mark.parametrize("kind", [Tensor, OldTensor])
def test_host_tensor_that_holds_an_address(recorder, kind):
    tensor, kernel = kind(np.int64([4096]), (1, 0)), small("store").prepare("Pi")
    kernel.prepared_call(1, 1, tensor, 7)
    assert recorder.take_launch().parameters[0] == np.uintp(4096).tobytes()
    with pytest.raises(ArgumentError, match="in host memory"):
        kernel(tensor, SEVEN, block=1)
    with pytest.raises(ArgumentError, match="in host memory"):
        kernel.prepared_call(1, 1, kind(np.int32([0]), (1, 0)), 7)


@each_with_streams
@pytest.mark.parametrize("form", ["__call__", "prepared_call", "prepared_async_call"])
def test_no_stream_is_ordered_both_ways(recorder, current, kind, form):
    call(small("store"), form, kind(floats()), SEVEN)
    assert steps(recorder) == [
        ("cuEventRecord", current.handle),
        ("cuStreamWaitEvent", 0),
        ("cuLaunchKernel", 0),
        ("cuEventRecord", 0),
        ("cuStreamWaitEvent", current.handle),
    ]


@each_with_streams
def test_the_default_stream_needs_no_other_call(recorder, kind):
    kernel, array = small("store"), kind(floats())
    kernel(array, SEVEN, block=1)
    recorder.take_calls()
    kernel(array, SEVEN, block=1)
    assert recorder.take_calls() == ["cuLaunchKernel"]


@each_with_streams
@pytest.mark.parametrize("form", ["__call__", "prepared_async_call"])
def test_current_stream(recorder, current, kind, form):
    call(small("store"), form, kind(floats()), SEVEN, stream="current")
    assert steps(recorder) == [("cuLaunchKernel", current.handle)]


def test_current_stream_with_none_or_several(recorder, current):
    kernel = ECHOES["float *"]
    kernel(drv.mem_alloc(4), interface_array(typestr="<f4"), block=1, stream="current")
    assert steps(recorder) == [("cuLaunchKernel", 0)]
    with pytest.raises(ArgumentError, match=f"streams {current.handle} and 0"):
        kernel(Tensor(floats()), interface_array(1, typestr="<f4"), block=1, stream="current")
    with pytest.raises(TypeError, match="not 'latest'"):
        kernel(None, None, block=1, stream="latest")


def test_dlpack_array_beside_a_current_stream(recorder, current):
    with recorder.busy() as hold:  # Its producer has made the default stream wait.
        ECHOES["float *"](DLPackArray(), Tensor(floats()), block=1, stream="current")
        launch = recorder.take_launch()
    assert (launch.stream, launch.behind) == (current.handle, [hold])


@each_with_streams
def test_another_stream_is_ordered_both_ways(recorder, current, kind):
    small("store")(kind(floats()), SEVEN, block=1, stream=drv.Stream(1))
    assert len(steps(recorder)) == 5


@each_with_streams
@pytest.mark.parametrize("stream", [None, "current", "given"])
def test_another_librarys_capture(recorder, current, kind, stream):
    kernel, dlpack = ECHOES["float *"], DLPackArray()
    reference = weakref.ref(kernel)
    with foreign_capture(current) as counts:
        beside = {None: interface_array(1), "current": None, "given": dlpack}[stream]
        kernel(beside, kind(floats()), block=1, stream=current if stream == "given" else stream)
        del kernel
        assert reference() is not None
    assert (counts, recorder.take_launches(), dlpack.streams) == (
        [1],
        [],
        [-1] * (stream == "given"),
    )
    eventually(lambda: reference() is None)


def test_no_wait_leaves_a_capture(recorder, current):
    kernel, outside = small("store"), drv.Stream(1)
    with foreign_capture(current) as counts:
        with pytest.raises(drv.LogicError, match="not be recorded"):
            kernel(CuPyArray(floats()), SEVEN, block=1, stream=outside)
        with pytest.raises(drv.LogicError, match="time_kernel=True cannot be recorded"):
            kernel(CuPyArray(floats()), SEVEN, block=1, time_kernel=True)
    assert (counts, steps(recorder)) == ([0], [])


@pytest.mark.parametrize("stream", [None, "current"])
def test_own_capture_comes_first(recorder, current, stream):
    with capture() as graph:
        small("store")(Tensor(floats()), SEVEN, block=1, stream=stream)
    assert (len(graph.nodes), recorder.take_records()) == (1, [])


def test_jax_array_is_held_until_the_kernel_has_ended(recorder):
    array, stream, kernel = JaxArray(floats()), drv.Stream(1), ECHOES["const float *"]
    buffer = weakref.ref(array.array)
    with recorder.busy(stream):
        kernel(None, array, block=1, stream=stream)
        del array
        assert buffer() is not None
    eventually(lambda: buffer() is None)
    with pytest.raises(ArgumentError, match="read-only"):
        ECHOES["float *"](None, JaxArray(floats()), block=1)


def test_jax_arrays_of_several_launches(recorder):
    """Launches in one stream share an event, which must be behind the last of them."""
    kernel, first, second = ECHOES["const float *"], drv.Stream(1), drv.Stream(1)
    arrays = [JaxArray(floats()) for _ in range(3)]
    buffers = [weakref.ref(each.array) for each in arrays]
    with recorder.busy(second):
        with recorder.busy(first):
            kernel(None, arrays.pop(0), block=1, stream=first)
            kernel(None, arrays.pop(0), block=1, stream=first)
            kernel(None, arrays.pop(0), block=1, stream=second)
            time.sleep(0.05)
            assert all(buffer() is not None for buffer in buffers)
        eventually(lambda: buffers[0]() is None and buffers[1]() is None)
        assert buffers[2]() is not None
    eventually(lambda: buffers[2]() is None)


def test_jax_array_with_a_virtual_base(monkeypatch):
    """As in JAX 0.5."""

    class Array(abc.ABC):  # noqa: B024
        pass

    class Registered(JaxArray):
        pass

    Array.register(Registered)
    monkeypatch.setitem(sys.modules, "jax", SimpleNamespace(Array=Array))
    array = Registered(floats())
    ECHOES["const float *"](None, array, block=1)
    assert array.is_ready


@pytest.mark.parametrize("checks", [True, False])
@pytest.mark.parametrize("address", [0, 16, 10**8])
def test_array_with_no_memory(address, checks):
    kernel = ECHOES["const float *"]
    kernel.check_arrays = checks
    kernel(None, interface_array(typestr="<f4"), block=1)
    kernel(None, interface_array(typestr="<f4", data=(0, False), shape=(0,)), block=1)
    with pytest.raises(ArgumentError, match="no memory"):
        kernel(None, interface_array(typestr="<f4", data=(address, False)), block=1)


def test_jax_exports_never_overlap_each_other_or_a_release(recorder):
    events, kernel, stream = [], ECHOES["const float *"], drv.Stream(1)

    class Slow(JaxArray):
        def __dlpack__(self, stream=None):
            events.append("begin")
            time.sleep(0.1)
            events.append("end")
            return super().__dlpack__()

    first, later = JaxArray(floats()), Slow(floats())
    weakref.finalize(first.array, events.append, "release")
    with recorder.busy(stream):
        kernel(None, first, block=1, stream=stream)
        del first
        threads = [
            threading.Thread(target=kernel, args=(None, later), kwargs={"block": 1}) for _ in "ab"
        ]
        for thread in threads:
            thread.start()
        eventually(lambda: events)
    for thread in threads:
        thread.join()
    assert "release" in events
    assert all(events[i + 1] == "end" for i, event in enumerate(events) if event == "begin")


def test_jax_array_in_a_capture():
    array = JaxArray(floats())
    buffer = weakref.ref(array.array)
    with capture() as graph:
        ECHOES["const float *"](None, array, block=1)
    del array
    assert buffer() is not None
    del graph
    assert buffer() is None


def test_one_event_orders_every_launch(recorder, current):
    kernel, x = small("store"), Tensor(floats())
    kernel(x, SEVEN, block=1)
    recorder.take_calls()
    kernel(x, SEVEN, block=1)
    assert "cuEventCreate" not in recorder.take_calls()


@pytest.mark.parametrize("kind", [Tensor, OldTensor])
@pytest.mark.parametrize("form", FORMS)
def test_tensor_for_a_pointer_that_is_not_const_is_modified(kind, form):
    tensor = kind(floats())
    call(ECHOES["const float *"], form, None, tensor, format="PP")
    small("store")(tensor, SEVEN, block=1)
    assert tensor.version == 0
    call(ECHOES["float *"], form, None, tensor, format="PP")
    assert tensor.version == 1


def test_each_launch_of_a_graph_modifies_its_tensors():
    first, second = Tensor(floats()), Tensor(floats())
    with capture() as graph:
        ECHOES["float *"](None, first, block=1)
    with capture() as parent:
        graph.launch()
    graph.launch()
    graph.nodes[0].set_argument(1, second)
    graph.launch()
    assert (first.version, second.version) == (1, 1)
    parent.launch()
    assert (first.version, second.version) == (2, 1)


@each_with_streams
@pytest.mark.parametrize("way", ["captured", "set", "child"])
def test_graph_is_ordered_with_the_stream_that_is_current_at_its_launch(recorder, kind, way):
    array, theirs, ours = kind(floats()), drv.Stream(1), drv.Stream(1)
    with capture() as graph:
        small("store")(drv.mem_alloc(4) if way == "set" else array, SEVEN, block=1)
    if way == "set":
        graph.nodes[0].set_argument(0, array)
    if way == "child":
        child = graph
        with capture() as graph:
            child.launch()
    with stand_ins.in_stream(theirs.handle):
        with recorder.busy(theirs) as hold:
            graph.launch(ours)
            assert recorder.take_launch().behind == [hold]
        with recorder.busy(ours):
            graph.launch(ours)
            assert not theirs.is_done()


def test_graph_is_ordered_with_the_stream_of_an_array_interface(recorder):
    theirs = drv.Stream(1)
    with capture() as graph:
        small("store")(interface_array(theirs.handle), SEVEN, block=1)
    with recorder.busy(theirs) as hold:
        graph.launch()
        assert recorder.take_launch().behind == [hold]


def test_graph_asks_a_producer_of_dlpack_to_order_it():
    array, ours = DLPackArray(), drv.Stream(1)
    with capture() as graph:
        small("store")(array, SEVEN, block=1)
    graph.launch(ours)
    assert array.streams == [-1, ours.handle]


def test_graph_is_not_launched_beside_its_arrays_capture(current):
    with capture(current) as graph:
        small("store")(Tensor(floats()), SEVEN, block=1)
    with foreign_capture(current), pytest.raises(drv.LogicError, match="its arrays' stream"):
        graph.launch()
