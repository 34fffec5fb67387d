"""For launch_overhead.py: each kind of argument, beside the same values as plain parameters."""

from __future__ import annotations

from functools import cache
from typing import NamedTuple

import numpy as np
from peers import BLOCK, Statement, make_arrays
from pycuda import gpuarray

import pycuda_coop

SOURCE = """
struct Field { float *values; int n; float scale; };
struct Body { float3 position; float mass; };
struct Scene { Field field; Body bodies[4]; };

__global__ void field(Field f) {}
__global__ void field_parts(float *values, int n, float scale) {}
__global__ void vector(float3 v) {}
__global__ void vector_parts(float x, float y, float z) {}
__global__ void scene(Scene s) {}
__global__ void scene_parts(float *values, int n, float scale, BODIES) {}
__global__ void one(const float *x) {}
__global__ void two(const float *x, const float *y) {}
__global__ void in_out(const float *x, float *y) {}
""".replace("BODIES", ", ".join(["float"] * 16))


@cache
def module() -> pycuda_coop.SourceModule:
    return pycuda_coop.SourceModule(SOURCE)


def call_of(kernel: str, arguments: str, library: str | None = None) -> Statement:
    arrays = {name: gpuarray.zeros(1, np.float32) for name in "xy"}
    field = {"values": arrays["x"], "n": 1, "scale": 2.0}
    names = {
        "kernel": module().get_function(kernel),
        "field": field,
        "record": np.array((arrays["x"].ptr, 1, 2), module().get_dtype("Field")),
        "scene": {"field": field, "bodies": [{"position": (1.0, 2.0, 3.0), "mass": 4.0}] * 4},
        **(make_arrays(library) if library else arrays),
    }
    return f"kernel({arguments}, block={BLOCK})", names


class Kind(NamedTuple):
    kernel: str
    arguments: str
    plain_arguments: str
    library: str | None = None  # Its arrays are compared with GPUArrays, for the same kernel.
    in_side_stream: bool = False

    def given(self) -> Statement:
        statement, names = call_of(self.kernel, self.arguments, self.library)
        if self.in_side_stream:
            import torch

            names["scope"] = torch.cuda.stream(torch.cuda.Stream())
        return statement, names

    def plain(self) -> Statement:
        kernel = self.kernel if self.library else f"{self.kernel}_parts"
        return call_of(kernel, self.plain_arguments)


def jax_alone() -> Statement:
    """The two calls that any safe consumer makes of a JAX array."""
    return "x.block_until_ready(); x.__dlpack__()", make_arrays("JAX")


KINDS = {
    "a struct with a pointer, from a dict": Kind("field", "field", "x, 1, 2.0"),
    "the same from a record": Kind("field", "record", "x, 1, 2.0"),
    "a float3 from a tuple": Kind("vector", "(1.0, 2.0, 3.0)", "1.0, 2.0, 3.0"),
    "19 values in nested structs": Kind("scene", "scene", "x, 1, 2.0" + ", 1.0" * 16),
    "two PyTorch tensors": Kind("two", "x, y", "x, y", "PyTorch"),
    "the same, with one written": Kind("in_out", "x, y", "x, y", "PyTorch"),
    "the same under a side stream": Kind("in_out", "x, y", "x, y", "PyTorch", in_side_stream=True),
    "two CuPy arrays": Kind("two", "x, y", "x, y", "CuPy"),
    "a JAX array": Kind("one", "x", "x", "JAX"),
}
