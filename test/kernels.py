"""Kernels and helpers that several test files share."""

import ctypes
import functools
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import harness
import numpy as np
from pycuda import compiler, gpuarray
from pycuda import driver as drv

import pycuda_coop

ONE = (1, 1, 1)
FORMS = ("__call__", "prepared_call", "prepared_timed_call", "prepared_async_call")

_SMALL = """
extern "C" __global__ void store(int *out, int value) { *out = value; }
extern "C" __global__ void add(int *out, int value) { atomicAdd(out, value); }
extern "C" __global__ void nothing() {}
extern "C" __global__ void __launch_bounds__(128) bounded() {}
extern "C" __global__ void hungry(float *x, int n) {
  float kept[96];
  #pragma unroll
  for (int i = 0; i < 96; ++i) kept[i] = x[i];
  for (int round = 0; round < n; ++round) {
    #pragma unroll
    for (int i = 0; i < 96; ++i) kept[i] = kept[i] * kept[(i + 7) % 96] + round;
  }
  #pragma unroll
  for (int i = 0; i < 96; ++i) x[i] = kept[i];
}
extern "C" __global__ void with_static(int *out, int value) {
  __shared__ volatile int tile[1000];
  tile[threadIdx.x % 1000] = value;
  *out = tile[value % 1000];
}
#if __CUDA_ARCH__ >= 900
extern "C" __global__ void __cluster_dims__(4, 1, 1) in_fours() {}
#if __CUDACC_VER_MAJOR__ >= 13
extern "C" __global__ void __block_size__((64, 1, 1), (2, 1, 1)) in_pairs() {}
extern "C" __global__ void __block_size__((32, 2, 1), (2, 2, 1)) in_squares() {}
extern "C" __global__ void __block_size__((64, 1, 1)) in_singles() {}
#endif
#endif
"""

PRELUDE = """
#include <cuComplex.h>
#include <cuda_fp16.h>
#include <pycuda-complex.hpp>
struct Record { double a; int b; };
struct Five { int a; char b; };
struct Twelve { char text[12]; };
"""


@functools.cache
def cubin(source, arch=None):
    return compiler.compile(source, no_extern_c=True, arch=arch)


def small(name, arch=None):
    """A kernel of a new module in the current context, so that no test inherits its settings."""
    arch = arch or "sm_{}{}".format(*drv.Context.get_device().compute_capability())
    return drv.module_from_buffer(cubin(_SMALL, arch)).get_function(name)


def small_source():
    return _SMALL


def call(function, form, *arguments, grid=ONE, block=ONE, shared=0, format="Pi", **keywords):
    """The same launch through any of the four call forms."""
    if form == "__call__":
        return function(*arguments, grid=grid, block=block, shared=shared, **keywords)
    stream = [keywords.pop("stream", None)] if form == "prepared_async_call" else []
    method = getattr(function.prepare(format), form)
    return method(grid, block, *stream, *arguments, shared_size=shared, **keywords)


def echo_source(name, types, linkage='extern "C"'):
    """A kernel that copies its parameters after the first, end to end, to that first one."""
    parameters = "".join(f", {type_} p{i}" for i, type_ in enumerate(types))
    copies = "".join(
        f" memcpy(out, &p{i}, sizeof p{i}); out += sizeof p{i};" for i in range(len(types))
    )
    return f"{linkage} __global__ void {name}(char *out{parameters}) {{{copies} }}\n"


class Echoes:
    """One module with an echo kernel for each signature, compiled on first use."""

    def __init__(self, signatures, typed=False, linkage='extern "C"', prelude=PRELUDE):
        self._names = {s: f"echo{i}" for i, s in enumerate(dict.fromkeys(signatures))}
        self._source = prelude + "".join(
            echo_source(name, signature.split(", "), linkage)
            for signature, name in self._names.items()
        )
        self._typed = typed

    @functools.cached_property
    def module(self):
        module_class = pycuda_coop.SourceModule if self._typed else compiler.SourceModule
        return module_class(self._source, no_extern_c=True)

    def __getitem__(self, signature):
        return self.module.get_function(self._names[signature])


def received(launch, size):
    """The `size` bytes that an echo kernel got. `launch` takes the kernel's first argument."""
    if harness.ON_GPU:
        out = gpuarray.to_gpu(np.full(size + 64, 0xEE, np.uint8))
        launch(out.gpudata)
        drv.Context.synchronize()
        result = out.get().tobytes()
        assert result[size:] == b"\xee" * 64
        return result[:size]
    with harness.recorder.recording():
        launch(drv.mem_alloc(1))
        return b"".join(harness.recorder.take_launch().parameters[1:])


def as_bytes(*values):
    return b"".join(value if isinstance(value, bytes) else value.tobytes() for value in values)


@contextmanager
def pycuda_alone():
    pycuda_coop.uninstall()
    try:
        yield
    finally:
        pycuda_coop.install()


@contextmanager
def foreign_capture(stream, *, is_relaxed=False):
    """Gives a list, which gets the number of nodes. The graph is destroyed."""
    driver, graph, count = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p(), ctypes.c_size_t()
    mode = 2 if is_relaxed else 0
    assert driver.cuStreamBeginCapture_v2(ctypes.c_void_p(stream.handle), mode) == 0
    try:
        yield (counts := [])
    finally:
        assert driver.cuStreamEndCapture(ctypes.c_void_p(stream.handle), ctypes.byref(graph)) == 0
    driver.cuGraphGetNodes(graph, None, ctypes.byref(count))
    counts.append(count.value)
    driver.cuGraphDestroy(graph)


def in_another_thread(action, context=None):
    """Returns its result. That thread has the current context, unless another is given."""
    context = context or drv.Context.get_current()

    def run():
        context.push()
        try:
            return action()
        finally:
            drv.Context.pop()

    with ThreadPoolExecutor(1) as pool:
        return pool.submit(run).result()


def eventually(condition):
    deadline = time.monotonic() + 10
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.001)


class Index:
    def __init__(self, value):
        self.value = value

    def __index__(self):
        return self.value() if callable(self.value) else self.value
