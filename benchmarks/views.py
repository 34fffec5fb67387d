"""Views and keywords: the host's time for a launch, and a stencil's time on the GPU."""

from __future__ import annotations

from functools import partial

import cupy
import numpy as np
import pycuda.autoprimaryctx  # noqa: F401
import torch
from launch_overhead import python_timer
from pycuda import gpuarray
from timing import interleaved, print_machine, seconds_for

import pycuda_coop

SOURCE = """
#include <pycuda_coop/view.cuh>
using pycuda_coop::View;

__global__ void pointers(const float *x, float *y) {}
__global__ void views(View<const float, 3> x, View<float, 3> y) {}
__global__ void four(const float *x, float *y, int n, float scale) {}

#define POINT                                                  \\
  const int k = 1 + blockIdx.x * blockDim.x + threadIdx.x;     \\
  const int j = 1 + blockIdx.y, first = 1 + blockIdx.z * 16;

__global__ void with_pointers(const float *u, float *out, int ni, int nj, int nk) {
  POINT
  if (k >= nk - 1) return;
  for (int i = first; i < min(first + 16, ni - 1); ++i) {
    const int at = (i * nj + j) * nk + k;
    out[at] = u[at - 1] + u[at + 1] + u[at - nk] + u[at + nk] + u[at - nj * nk] + u[at + nj * nk];
  }
}

__global__ void with_views(View<const float, 3> u, View<float, 3> out) {
  POINT
  if (k >= u.extent(2) - 1) return;
  for (int i = first; i < min(first + 16, u.extent(0) - 1); ++i) {
    out(i, j, k) = u(i, j, k - 1) + u(i, j, k + 1) + u(i, j - 1, k) + u(i, j + 1, k) +
                   u(i - 1, j, k) + u(i + 1, j, k);
  }
}
"""
FOR_CUPY = """
#include <cuda/std/mdspan>
using View = cuda::std::mdspan<float, cuda::std::dextents<int, 3>, cuda::std::layout_stride>;
extern "C" __global__ void views(View x, View y) {}
"""
SHAPE = (4, 5, 6)
module = pycuda_coop.SourceModule(SOURCE)


def print_launch_times() -> None:
    makers = {
        "GPUArray": partial(gpuarray.zeros, SHAPE, np.float32),
        "PyTorch": partial(torch.zeros, SHAPE, device="cuda"),
        "CuPy": partial(cupy.zeros, SHAPE, np.float32),
    }
    kernels = {name: module.get_function(name) for name in ("pointers", "views", "four")}
    kernels["theirs"] = cupy.RawKernel(FOR_CUPY, "views", options=("-std=c++17",))
    names = {name: {"x": make(), "y": make(), "np": np} | kernels for name, make in makers.items()}
    as_mdspan = "mdspan(index_type=np.int32)"
    statements = {
        (library, kernel): f"{kernel}(x, y, block=32)"
        for library in makers
        for kernel in ("pointers", "views")
    } | {
        ("CuPy", "theirs"): f"theirs((1,), (32,), (x.{as_mdspan}, y.{as_mdspan}))",
        ("GPUArray", "by position"): "four(x, y, 1, 2.0, block=32)",
        ("GPUArray", "by name"): "four(x=x, y=y, n=1, scale=2.0, block=32)",
    }
    timers = {key: python_timer(code, names[key[0]]) for key, code in statements.items()}
    times = interleaved(timers, 60)
    for library in makers:
        views = times[library, "views"]
        print(
            f"Two 3-D views of {library:9}{1e6 * views:5.2f} us: "
            f"{views / times[library, 'pointers']:.2f}x two pointers, "
            f"{views / times['CuPy', 'theirs']:.2f}x CuPy's launch with mdspan()"
        )
    ratio = times["GPUArray", "by name"] / times["GPUArray", "by position"]
    print(f"Four arguments by name: {ratio:.2f}x by position")


def print_stencil(shape: tuple[int, int, int]) -> None:
    u = torch.rand(shape, device="cuda")
    outs = [torch.zeros_like(u) for _ in range(2)]
    grid = (-(-shape[2] // 128), shape[1] - 2, -(-shape[0] // 16))
    graphs = []
    for name, arguments in (("with_pointers", (outs[0], *shape)), ("with_views", (outs[1],))):
        with pycuda_coop.capture() as graph:
            for _ in range(20):
                module.get_function(name)(u, *arguments, block=128, grid=grid)
        graphs.append(graph)
    ways = {number: seconds_for(graph.launch) for number, graph in enumerate(graphs)}
    pointers, views = interleaved(ways, 15).values()
    assert torch.equal(*outs)
    print(
        f"A stencil on {shape}: {1e6 * pointers / 20:.1f} us with pointers, and "
        f"{views / pointers:.2f}x with views"
    )


if __name__ == "__main__":
    print_machine()
    print_launch_times()
    for size in ((128, 128, 128), (300, 400, 500), (512, 512, 512)):
        print_stencil(size)
