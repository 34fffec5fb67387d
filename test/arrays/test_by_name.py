"""Arguments by name, and a module's variables as arrays."""

import functools
import gc
import inspect

import harness
import numpy as np
import pytest
from kernels import received, small
from pycuda import driver as drv

from pycuda_coop import ArgumentError, SourceModule, UnsupportedError

SOURCE = """
#include <pycuda_coop/grid.cuh>
__global__ void k(int *out, int first, int in, int weight) {
  out[0] = first, out[1] = in, out[2] = weight;
}
__global__ void with_grid(pycuda_coop::Grid grid, int *out, int first) { *out = first; }
__global__ void shadowed(int *out, int *cluster, int last) {}

struct Probe { float2 at; int id; };
union Either { int i; float f; };
__constant__ float gain[2][3];
namespace model { __device__ Probe probes[4]; __device__ double time = 1.5; }
__device__ Either either;
extern __device__ const int fixed[2] = {1, 2};
__global__ void use(int i) { model::probes[1].id = gain[1][2] + model::time + fixed[i]; }
"""


@functools.cache
def kernel(name):
    return SourceModule(SOURCE).get_function(name)


@pytest.mark.parametrize(
    ("positional", "named"),
    [
        ((), {"weight": 3, "first": 1, "in": 2}),
        ((1,), {"weight": 3, "in_": 2}),
        ((1, 2), {"".join(["wei", "ght"]): 3}),
    ],
)
def test_any_order(positional, named):
    sent = received(lambda out: kernel("k")(out, *positional, block=1, **named), 12)
    assert np.frombuffer(sent, np.int32).tolist() == [1, 2, 3]


def test_grid_is_a_launch_keyword():
    sent = received(lambda out: kernel("with_grid")(first=7, out=out, block=1, grid=1), 4)
    assert np.frombuffer(sent[-4:], np.int32) == 7


@pytest.mark.parametrize(
    ("positional", "named", "reason"),
    [
        ((None, 1, 2), {"wieght": 3}, 'no parameter "wieght". The nearest is "weight"'),
        ((None, 1, 2, 3), {"z": 3}, 'no parameter "z". The nearest is'),
        ((None, 1, 2), {"first": 3}, r"\(int first\): it got two values"),
        ((None, 1), {"in": 2, "in_": 2}, r"\(int in\): it got two values"),
        ((None,), {"weight": 3, "in_": 2}, r"\(int first\): it got no value"),
        ((None, 1, 2), {"weight": 0.5}, r"\(int weight\)"),
    ],
)
def test_wrong_names(positional, named, reason):
    with pytest.raises(ArgumentError, match=reason):
        kernel("k")(*positional, block=1, **named)


def test_misspelled_keyword_of_the_launch():
    with pytest.raises(ValueError, match="Did you mean block"):
        kernel("k")(None, 1, 2, 3, blocks=1)


def test_parameter_with_the_name_of_a_keyword():
    labels = drv.mem_alloc(4)
    with pytest.raises(ArgumentError, match="by position, since cluster= is a keyword"):
        kernel("shadowed")(None, cluster=labels, last=1, block=1)
    kernel("shadowed")(None, labels, last=1, block=1)
    shown = "(out: 'int*', cluster: 'int*', /, last: 'int', **kwargs)"
    assert str(inspect.signature(kernel("shadowed"))) == shown


def test_pycudas_own_kernel():
    with pytest.raises(ValueError, match="by name only"):
        small("store")(None, value=np.int32(1), block=1)


def test_get_array():
    module = SourceModule(SOURCE)
    gain, probes, time = map(module.get_array, ("gain", "model::probes", "time"))
    assert (gain.shape, gain.dtype, gain.ptr) == ((2, 3), "f4", module.get_global("gain")[0])
    assert (probes.shape, probes.dtype) == ((4,), module.get_dtype("Probe"))
    assert (time.shape, time.dtype) == ((), "f8")
    gain.set(np.full((2, 3), 4.5, "f4"))
    module.get_function("use")(1, block=1)
    del module
    gc.collect()
    assert gain.get()[1, 2] == 4.5
    assert not harness.ON_GPU or probes.get()["id"].tolist() == [0, 8, 0, 0]


@pytest.mark.parametrize(
    ("name", "error", "reason"),
    [
        ("gian", drv.LogicError, "no variable"),
        ("either", UnsupportedError, "union"),
        ("fixed", drv.LogicError, "is const"),
    ],
)
def test_variable_that_is_no_array(name, error, reason):
    with pytest.raises(error, match=reason):
        SourceModule(SOURCE).get_array(name)
