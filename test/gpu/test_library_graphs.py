"""PyTorch and CuPy beside our launches and graphs, with no ordering by hand."""

import functools
import gc
import random
import threading
import time
from contextlib import nullcontext
from types import SimpleNamespace

import numpy as np
import pytest
from kernels import eventually
from pycuda import curandom, gpuarray
from pycuda import driver as drv

import pycuda_coop
from pycuda_coop import SourceModule, capture

SOURCE = """
#include <pycuda_coop/grid.cuh>
__device__ void pause(long long cycles) {
  for (const long long start = clock64(); clock64() - start < cycles;) {}
}
__global__ void mix(const int *from, int *to, int salt, long long cycles) {
  const int value = from[threadIdx.x] * 3 + to[threadIdx.x] + salt;
  pause(cycles);
  to[threadIdx.x] = value % 10007;
}
__global__ void spread(pycuda_coop::Grid grid, const int *from, int *to, long long cycles) {
  const int total = grid.sum(from[grid.rank()]);
  pause(cycles);
  to[grid.rank()] = (to[grid.rank()] + total) % 10007;
}
__global__ void copy(const float *from, float *to) { to[threadIdx.x] = from[threadIdx.x]; }
__global__ void sleep(long long cycles) { pause(cycles); }
"""
SLOW = 20_000_000
each_library = pytest.mark.parametrize("name", ["torch", "cupy"])


@functools.cache
def kernel(name):
    return SourceModule(SOURCE).get_function(name)


def library(name):
    module = pytest.importorskip(name)
    if name == "torch":
        new_stream, use = module.cuda.Stream, module.cuda.stream
        array = functools.partial(module.tensor, device="cuda")
    else:
        new_stream, use = functools.partial(module.cuda.Stream, non_blocking=True), lambda s: s
        array = module.array
    return SimpleNamespace(module=module, array=array, new_stream=new_stream, use=use)


def ints(library, value=1):
    return library.array(np.full(64, value, np.int32))


@each_library
@pytest.mark.parametrize("is_graph", [False, True])
@pytest.mark.parametrize("in_side_stream", [False, True])
def test_ordered_both_ways(name, is_graph, in_side_stream):
    lib, ours = library(name), drv.Stream(1)
    x, y = ints(lib), ints(lib, 0)
    launch = functools.partial(kernel("mix"), x, y, 0, SLOW, block=64)
    if is_graph:
        with capture() as graph:
            launch()
        launch = graph.launch
    theirs = lib.new_stream() if in_side_stream else None
    x += 0 * (y + 0)  # Loading these kernels would wait for the device.
    drv.Context.synchronize()
    with lib.use(theirs) if theirs else nullcontext():
        kernel("sleep")(SLOW, block=1, stream=theirs)
        x += 4
        launch(stream=ours)
        assert (y + 0).tolist() == [15] * 64


def test_generic_torch_stream():
    lib = library("torch")
    x, y, stream = ints(lib), ints(lib, 0), lib.module.Stream("cuda")
    kernel("mix")(x, y, 0, SLOW, block=64, stream=stream)
    assert (stream.query(), y.tolist()) == (False, [3] * 64)


@pytest.mark.parametrize("is_graph", [False, True])
def test_autograd_notices_a_write(is_graph):
    torch = pytest.importorskip("torch")
    weight, saved, other = (torch.ones(4, device="cuda") for _ in range(3))
    weight.requires_grad_()
    read, write = (
        functools.partial(kernel("copy"), *pair, block=4)
        for pair in ((saved, other), (other, saved))
    )
    if is_graph:
        with capture() as graph:
            write()
        write = graph.launch
    loss = (weight * saved).sum()
    read()
    loss.backward(retain_graph=True)
    write()
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()
    with torch.inference_mode():
        kernel("copy")(other, fresh := torch.zeros(4, device="cuda"), block=4)
    assert fresh.tolist() == [1] * 4


@each_library
@pytest.mark.parametrize("in_side_stream", [False, True])
def test_temporaries_and_dropped_inputs_belong_to_the_graph(name, in_side_stream):
    lib = library(name)
    stream = lib.new_stream() if in_side_stream else None
    with lib.use(stream) if stream else nullcontext():
        x, y = lib.array(np.ones(256, "f4")), lib.array(np.zeros(256, "f4"))
        y[...] = lib.module.sqrt(x + 3)
        with capture(stream) as graph:
            y[...] = lib.module.sqrt(x + 8)
        del x
        others = [lib.array(np.full(256, -1, "f4")) for _ in range(16)]
        assert y.tolist() == [2] * 256
        graph.launch(drv.Stream(1))
        assert y.tolist() == [3] * 256
        assert all(each.tolist() == [-1] * 256 for each in others)


@each_library
def test_loop_of_another_librarys_work(name):
    lib = library(name)
    a = ints(lib, 0)
    a += 0 * lib.module.any(a < 5)
    with capture() as graph, graph.while_(lambda: lib.module.any(a < 5), 100) as loop:
        a += 1
    graph.launch()
    assert (a.tolist(), loop.iterations.get()) == ([5] * 64, 5)

    with pytest.raises(drv.LogicError, match="records no work"):  # noqa: SIM117
        with capture(drv.Stream(1)) as graph, graph.while_(lambda: lib.module.any(a < 9), 100):
            pass
    with pytest.raises(drv.LogicError, match="current stream is not"), capture(drv.Stream(1)):
        a += 1
    refusal = pytest.raises(drv.LogicError, match="pass a function")
    with refusal, capture() as graph, graph.while_(lib.module.any(a < 9), 100):
        a += 1
    b, flag = ints(lib), lib.module.any(a > 0)
    with pytest.raises(drv.LogicError, match="`b`"), capture() as graph, graph.while_(flag, 9):
        b = b + 1
    assert (a + 1).tolist() == [6] * 64


def test_pytorch_gets_a_dropped_graphs_memory_back():
    torch = pytest.importorskip("torch")
    x = torch.ones(1 << 24, device="cuda")
    x.copy_(x + 1)
    gc.collect()
    torch.cuda.empty_cache()
    before = torch.cuda.memory_reserved()
    with capture() as graph:
        x.copy_(x + 1)
    with graph.update():
        x.copy_(x + 2)
    graph.launch()
    with capture():
        del graph
    eventually(lambda: torch.cuda.empty_cache() or torch.cuda.memory_reserved() == before)
    assert x[-1].item() == 4


def test_pytorchs_graph_holds_a_gpuarray_and_refuses_our_graph():
    torch = pytest.importorskip("torch")
    out, theirs = torch.zeros(4, device="cuda"), torch.cuda.CUDAGraph()
    values = gpuarray.to_gpu(np.full(4, 3, "f4"))
    with capture() as ours:
        kernel("sleep")(0, block=1)
    with torch.cuda.graph(theirs):
        with pytest.raises(drv.LogicError, match="another library is capturing"):
            ours.launch(torch.cuda.current_stream())
        kernel("copy")(values, out, block=4)
    del values
    _others = [gpuarray.to_gpu(np.zeros(4, "f4")) for _ in range(4)]
    theirs.replay()
    assert out.tolist() == [3] * 4


def test_iterations():
    x = gpuarray.zeros(1, np.int32)
    with capture() as graph, graph.while_(lambda: x < 7, 5) as loop:
        x += 1
    counts = [loop.iterations.get()]
    for _ in range(3):
        graph.launch()
        counts.append(loop.iterations.get())
    del graph
    with capture() as other, other.while_(lambda: x < 9, 5):
        x += 1
    other.launch()
    assert (counts, loop.iterations.shape, loop.iterations.get()) == ([0, 5, 2, 0], (), 0)


def test_loop_in_the_per_thread_default_stream():
    x, stream = gpuarray.zeros(1, np.int32), SimpleNamespace(cuda_stream=2)
    with capture(stream) as graph, graph.while_(lambda: x < 7, 100):
        x += 1
    graph.launch(stream)
    pycuda_coop.wait(stream)
    assert x.get() == 7


def test_generator_gives_new_numbers_in_each_iteration():
    generator, one = curandom.XORWOWRandomNumberGenerator(), gpuarray.ones(1, np.int32)
    walk, step = gpuarray.zeros(4096, np.float32), gpuarray.empty(4096, np.float32)
    with capture() as graph, graph.while_(lambda: one, 100):
        generator.fill_uniform(step)
        walk += step - 0.5
    graph.launch()
    assert walk.get().std() == pytest.approx((100 / 12) ** 0.5, rel=0.1)


def test_python_runs_while_a_loop_is_released():
    one, stream, ticks = gpuarray.ones(1, np.int32), drv.Stream(1), []
    with capture() as graph, graph.while_(lambda: one, 2):
        kernel("sleep")(0, block=1)
    graph.launch()
    drv.Context.synchronize()

    def tick():
        for _ in range(150):
            ticks.append(time.perf_counter())
            time.sleep(0.01)

    thread = threading.Thread(target=tick)
    thread.start()
    kernel("sleep")(2_000_000_000, block=1, stream=stream)
    del graph
    thread.join()
    assert np.diff(ticks).max() < 0.5


def mixed_program(seed, after_each_step):
    """Each library has arrays of its own. Only its own changes of stream are ordered by hand."""
    rng, libraries = random.Random(seed), [library("torch"), library("cupy")]
    arrays = [[ints(lib, value) for value in range(3)] for lib in libraries]
    ours = [None, drv.Stream(), drv.Stream(1), drv.Stream(1)]
    graphs = []

    def launch(stream=None):
        source, target = rng.sample(arrays[0] + arrays[1], 2)
        cycles = rng.choice([0, 400_000])
        if rng.random() < 0.3:
            kernel("spread")(source, target, cycles, block=32, grid=2, stream=stream)
        else:
            kernel("mix")(source, target, rng.randrange(9), cycles, block=64, stream=stream)

    def own_work():
        first, second = rng.sample(rng.choice(arrays), 2)
        first[...] = (first + second * 2) % 10007

    def temporary():
        which = rng.randrange(2)
        source, target = rng.sample(arrays[which], 2)
        kernel("mix")(source + 1, target, 0, 400_000, block=64, stream=rng.choice(ours))

    for _ in range(3):
        with capture() as graph:
            for _ in range(rng.randint(1, 3)):
                rng.choice([launch, own_work])()
        graphs.append(graph)

    def launch_graph():
        rng.choice(graphs).launch(rng.choice(ours))
        if len(graphs) > 1 and rng.random() < 0.1:
            graphs.pop()

    steps = [own_work, temporary, launch_graph, lambda: launch(rng.choice(ours))]
    for _ in range(3):
        drv.Context.synchronize()
        torch_scope, cupy_scope = (
            lib.use(lib.new_stream()) if rng.random() < 0.7 else nullcontext() for lib in libraries
        )
        with torch_scope, cupy_scope:
            for _ in range(15):
                rng.choice(steps)()
                after_each_step()
            yield [each.tolist() for each in arrays[0] + arrays[1]]


@pytest.mark.parametrize("seeds", [range(20), range(20, 40)], ids=str)
def test_any_mix_gives_what_each_step_run_to_its_end_gives(seeds):
    for seed in seeds:
        expected = list(mixed_program(seed, drv.Context.synchronize))
        assert list(mixed_program(seed, lambda: None)) == expected, seed
