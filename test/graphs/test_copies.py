"""Copies and memsets in a capture. The recording driver carries them out too."""

import gc
import os
import sys
import threading
import weakref

import numpy as np
import pytest
from kernels import pycuda_alone, small
from pycuda import driver as drv
from pycuda import gpuarray, tools

import pycuda_coop
from pycuda_coop import capture

each_stream = pytest.mark.parametrize("flags", [0, 1], ids=["blocking", "non-blocking"])


def numbered(*shape):
    host = np.arange(np.prod(shape), dtype=np.float64).reshape(shape)
    return host, gpuarray.to_gpu(host)


def replay(graph):
    drv.Context.synchronize()
    graph.launch()
    drv.Context.synchronize()


@each_stream
@pytest.mark.parametrize(
    ("shape", "part"),
    [
        ((9,), np.s_[:]),
        ((9,), np.s_[1:-1]),
        ((9,), np.s_[::2]),
        ((5, 6), np.s_[1:-1, 2:5]),
        ((4, 5, 6), np.s_[1:3, 1:-1, 2:5]),
    ],
)
def test_slice_assignment(shape, part, flags):
    (host, source), target = numbered(*shape), gpuarray.to_gpu(np.zeros(shape))
    with capture(drv.Stream(flags)) as graph:
        target[part] = source[part]
    assert not target.get().any()
    source.set(host + 1)
    replay(graph)
    expected = np.zeros(shape)
    expected[part] = host[part] + 1
    np.testing.assert_array_equal(target.get(), expected)
    assert [node.kind for node in graph.nodes] == ["memcpy"]


@each_stream
@pytest.mark.parametrize("copy_of", [lambda x: x.copy(), lambda x: x + 0.0])
def test_copy(copy_of, flags):
    host, source = numbered(8)
    with capture(drv.Stream(flags)) as graph:
        copied = copy_of(source)
    source.set(2 * host)
    replay(graph)
    np.testing.assert_array_equal(copied.get(), 2 * host)


def test_in_place_arithmetic_on_a_slice_is_one_kernel():
    (_, u), (_, v) = numbered(8), numbered(6)
    with capture() as graph:
        u[1:-1] += v
    assert [node.kind for node in graph.nodes] == ["kernel"]


@each_stream
@pytest.mark.parametrize("bits", [8, 16, 32])
def test_memsets(bits, flags):
    flat, rows = (gpuarray.to_gpu(np.zeros(shape, f"uint{bits}")) for shape in (8, (3, 8)))
    with capture(drv.Stream(flags)) as graph:
        getattr(drv, f"memset_d{bits}")(flat.gpudata, 7, 5)
        getattr(drv, f"memset_d2d{bits}")(rows.gpudata, rows.strides[0], 9, 5, 2)
    assert not flat.get().any()
    replay(graph)
    assert flat.get().tolist() == [7] * 5 + [0] * 3
    assert rows.get().tolist() == [[9] * 5 + [0] * 3] * 2 + [[0] * 8]


@pytest.mark.parametrize("names_stream", [False, True])
@pytest.mark.parametrize("part", [np.s_[:], np.s_[:, 1:3]], ids=["whole", "2-D"])
def test_upload_holds_its_source(names_stream, part):
    x, stream = gpuarray.to_gpu(np.zeros((2, 4))), drv.Stream()
    source = np.full(x[part].shape, 3.0)
    reference = weakref.ref(source)
    with capture(stream) as graph:
        x[part].set_async(source, stream if names_stream else None)
    del source
    assert reference() is not None
    replay(graph)
    np.testing.assert_array_equal(x.get()[part], 3)
    del graph
    assert reference() is None


def test_upload_holds_a_scalar():
    x, stream = gpuarray.to_gpu(np.zeros(1)), drv.Stream()
    with capture(stream) as graph:
        drv.memcpy_htod_async(x.gpudata, np.float64(3), stream)
    _others = [np.float64(777) for _ in range(1000)]
    replay(graph)
    assert x.get() == 3


def test_upload_by_another_thread_holds_its_source():
    (_, x), stream, context = numbered(2, 4), drv.Stream(), drv.Context.get_current()
    sources = [np.full((2, 2), 3.0)]
    reference = weakref.ref(sources[0])

    def upload():
        context.push()
        x[:, 1:3].set_async(sources.pop(), stream)
        context.pop()

    gc.collect()  # PyCUDA cannot free its objects in another thread.
    with capture(stream) as graph:
        thread = threading.Thread(target=upload)
        thread.start()
        thread.join()
    assert (len(graph.nodes), reference() is None) == (1, False)


def test_peer_copy_beside_a_non_blocking_capture_is_refused():
    (_, x), (_, y) = numbered(8), numbered(8)
    with capture(drv.Stream(1)), pytest.raises(drv.LogicError, match="memcpy_peer_async cannot"):
        drv.memcpy_peer_async(y.gpudata, x.gpudata, 64, *[drv.Context.get_current()] * 2)


def test_download():
    (host, x), result = numbered(8), drv.pagelocked_zeros(8, np.float64)
    with capture() as graph:
        x.get_async(ary=result)
    assert not result.any()
    replay(graph)
    np.testing.assert_array_equal(result, host)


@pytest.mark.parametrize(
    "use",
    [
        lambda x, y: x[2:].fill(1),
        lambda x, y: x[2:][1:].__iadd__(1),
        lambda x, y: y.__setitem__(np.s_[:4], x[2:6]),
        lambda x, y: y.__setitem__(np.s_[:4], x[::2]),
        lambda x, y: x.reshape(2, 4)[1].copy(),
        lambda x, y: drv.memcpy_dtod(y.gpudata, x.gpudata, 8),
        lambda x, y: drv.memset_d8(int(x.gpudata) + 8, 0, 8),
        lambda x, y: drv.memset_d8(x.ptr, 0, 8),
    ],
)
def test_graph_holds_the_base_of_views_and_operands(use):
    pool, (_, y) = tools.DeviceMemoryPool(), numbered(8)
    x = gpuarray.empty(8, np.float64, pool.allocate)
    memory = weakref.ref(x.gpudata)
    with capture() as graph:
        use(x, y)
        del x
    gc.collect()
    assert memory() is not None
    del graph
    assert pool.active_blocks == 0


def test_graph_holds_the_base_of_an_earlier_view():
    _, x = numbered(8)
    view, memory = x[2:], weakref.ref(x.gpudata)
    with capture() as _graph:
        view.fill(1)
    del x, view
    assert memory() is not None


def test_copy_in_a_fork():
    (host, x), main, side = numbered(8), drv.Stream(), drv.Stream()
    y, memory = gpuarray.to_gpu(np.zeros(8)), drv.to_device(host)
    with capture(main) as graph:
        side.wait_for_event(drv.Event().record(main))
        drv.memcpy_dtod_async(y.gpudata, memory, 64, side)
        x.copy()
        main.wait_for_event(drv.Event().record(side))
    memory = weakref.ref(memory)
    assert (len(graph.nodes), graph.edges, memory() is None) == (2, (), False)
    replay(graph)
    np.testing.assert_array_equal(y.get(), host)


def test_copy_in_another_librarys_stream():
    class Foreign:
        def __cuda_stream__(self):
            return 0, stream.handle

    (host, x), stream = numbered(8), drv.Stream()
    with capture(Foreign()) as graph:
        last = x.copy().copy()
        small("nothing")(block=1)
    first, second, kernel = graph.nodes
    assert {(first, second), (second, kernel)} <= {(e.source, e.target) for e in graph.edges}
    replay(graph)
    np.testing.assert_array_equal(last.get(), host)


def test_copy_in_an_unrelated_stream_is_refused():
    (_, x), y, other = numbered(8), gpuarray.to_gpu(np.zeros(8)), drv.Stream()
    with capture() as graph, pytest.raises(drv.LogicError, match="would run now"):
        drv.memcpy_dtod_async(y.gpudata, x.gpudata, 64, other)
    assert graph.nodes == ()
    np.testing.assert_array_equal(y.get(), 0)


@pytest.mark.parametrize("part", [np.s_[:], np.s_[:, 1:3]], ids=["whole", "2-D"])
def test_host_copy_beside_a_non_blocking_capture_is_refused(part):
    _, x = numbered(2, 4)
    with capture(drv.Stream(1)) as graph, pytest.raises(drv.LogicError, match="get_async"):
        x[part].get()
    assert graph.nodes == ()


def test_pitched_download_fails_by_name():
    _, x = numbered(2, 4)
    with pytest.raises(drv.LogicError, match=r"Memcpy2D\(\) cannot be recorded"), capture():
        x[:, 1:3].get()


def test_outside_a_capture_no_python_of_ours_runs():
    (_, x), (_, y) = numbered(2, 4), numbered(2, 4)
    with capture():
        x.copy()
    files = set()
    sys.setprofile(lambda frame, *_: files.add(frame.f_code.co_filename))
    try:
        x[:, 1:3] = y[:, 1:3]
        drv.memset_d8(x.copy().gpudata, 0, 8)
    finally:
        sys.setprofile(None)
    assert not any(name.startswith(os.path.dirname(pycuda_coop.__file__)) for name in files)
    assert "gpudata" not in vars(gpuarray.GPUArray)


def test_uninstall_restores_them():
    def functions():
        return drv.memcpy_dtod, drv.memset_d2d8, vars(drv.Memcpy3D)["__call__"]

    with pycuda_alone():
        assert {type(each).__module__ for each in functions()} == {"Boost.Python"}
        documents = [each.__doc__ for each in functions()]
    assert [each.__doc__ for each in functions()] == documents
