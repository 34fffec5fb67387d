"""What a graph would get wrong is an error, and leaves all else intact."""

import harness
import numpy as np
import pytest
from kernels import foreign_capture, small
from pycuda import curandom, gpuarray, tools
from pycuda import driver as drv

from pycuda_coop import GridTooLargeError, capture

SEVEN = np.int32(7)
each_allocator = pytest.mark.parametrize(
    "make_allocator", [lambda: drv.mem_alloc, lambda: tools.DeviceMemoryPool().allocate]
)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int32])
def test_seed_from_the_host(dtype):
    stream = drv.Stream(1)
    curandom.rand(4, dtype)
    with capture() as graph, pytest.raises(drv.LogicError, match="XORWOWRandomNumberGenerator"):
        curandom.rand(4, dtype)
    refusal = pytest.raises(drv.LogicError, match="seed")
    with foreign_capture(stream, is_relaxed=True) as counts, refusal:
        curandom.rand(4, dtype, stream)
    assert (graph.nodes, counts) == ((), [0])


def test_texrefs():
    kernel = small("nothing")
    with capture() as graph:
        kernel(block=1, texrefs=())
        with pytest.raises(drv.LogicError, match="texrefs"):
            kernel(block=1, texrefs=[object()])
    assert len(graph.nodes) == 1


@pytest.mark.parametrize("part", [np.s_[:], np.s_[1:], np.s_[:, 1:3]], ids=str)
def test_host_buffer_refilled_between_uploads(part):
    host = drv.pagelocked_zeros((2, 4), np.float32)
    x, y = (gpuarray.to_gpu(host) for _ in range(2))
    with capture():
        x.set_async(host)
        y[part].set_async(host[part])
        host[0, 0] = 1
        with pytest.raises(drv.LogicError, match="refilled"):
            y[part].set_async(host[part])


def test_parts_of_one_host_buffer():
    host, x = drv.pagelocked_zeros((2, 4), np.float32), gpuarray.empty((2, 4), np.float32)
    with capture() as graph:
        for row in range(2):
            host[row] = row + 1
            x[row].set_async(host[row])
    graph.launch()
    assert x.get()[:, 0].tolist() == [1, 2]


@each_allocator
@pytest.mark.parametrize("use", ["argument", "view", "arithmetic", "memset", "child"])
def test_launch_after_free(make_allocator, use):
    x = gpuarray.empty(4, np.int32, make_allocator())
    with capture() as graph:
        if use == "arithmetic":
            x[1:].fill(1)
        elif use == "memset":
            drv.memset_d32(x.gpudata, 0, 4)
        else:
            small("store")(x[1:] if use == "view" else x, SEVEN, block=1)
    if use == "child":
        child = graph
        with capture() as graph:
            child.launch()
    graph.launch()
    x.gpudata.free()
    for _ in range(2):
        with pytest.raises(drv.LogicError, match=r"free\(\) has been called"):
            graph.launch()


def test_launch_after_the_free_of_host_memory():
    host, x = drv.pagelocked_zeros(4, np.float32), gpuarray.empty(2, np.float32)
    with capture() as graph:
        x.get_async(ary=host[2:])
    host.base.free()
    with pytest.raises(drv.LogicError, match="free"):
        graph.launch()


def test_freed_memory_that_set_argument_has_replaced():
    old, new = drv.mem_alloc(4), gpuarray.empty(1, np.int32)
    with capture() as graph:
        small("store")(old, SEVEN, block=1)
    old.free()
    graph.nodes[0].set_argument(0, new)
    graph.launch()
    assert not harness.ON_GPU or new.get() == 7
    new.gpudata.free()
    with pytest.raises(drv.LogicError, match="free"):
        graph.launch()


def test_too_large_a_grid():
    kernel = small("nothing")
    most = kernel.get_max_cooperative_grid_size(256)
    with capture() as graph:
        kernel(block=256, grid=most, cooperative=True)
    for block in (capture, graph.update):
        with pytest.raises(GridTooLargeError) as caught, block():
            kernel(block=256, grid=most + 1, cooperative=True)
        assert (caught.value.requested, caught.value.limit) == (most + 1, most)
    graph.launch()


def test_launch_in_another_librarys_capture():
    kernel, stream = small("nothing"), drv.Stream(1)
    with capture() as graph:
        kernel(block=1)
    with foreign_capture(stream) as counts:
        with pytest.raises(drv.LogicError, match="another library is capturing"):
            graph.launch(stream)
        kernel(block=1, stream=stream)
    assert counts == [1]


def test_hooks_come_with_the_first_capture():
    harness.run_script("""
        import atexit, gc, pycuda.autoinit, pycuda_coop
        assert not gc.callbacks
        before = atexit._ncallbacks()
        for _ in range(2):
            with pycuda_coop.capture():
                pass
        assert (len(gc.callbacks), atexit._ncallbacks()) == (1, before + 1)
    """)
