"""The same launch from other libraries, each in its fastest documented way.

Each function returns a statement, and the names that it uses.
"""

from __future__ import annotations

import importlib.util
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

Statement = tuple[str, dict[str, Any]]
BLOCK = 32
_folder = tempfile.TemporaryDirectory()


def arguments(groups: int) -> str:
    return ", ".join(["x, y, n, a"] * groups)


def parameters(groups: int) -> str:
    return ", ".join(f"x{i}, y{i}, n{i}, a{i}" for i in range(groups))


def kernel_source(groups: int) -> str:
    declared = ", ".join(f"float *x{i}, float *y{i}, int n{i}, float a{i}" for i in range(groups))
    return f'extern "C" __global__ void kernel({declared}) {{ if (n0 < 0) *y0 = a0 * *x0; }}'


def _import_source(source: str) -> Any:
    """Triton reads a kernel's source from its file."""
    with tempfile.NamedTemporaryFile("w", suffix=".py", dir=_folder.name, delete=False) as file:
        file.write(source)
    specification = importlib.util.spec_from_file_location(Path(file.name).stem, file.name)
    module = importlib.util.module_from_spec(specification)
    specification.loader.exec_module(module)
    return module


def cuda_core(groups: int, cooperative: bool) -> Statement:
    from cuda.core import Device, LaunchConfig, ObjectCode, launch
    from pycuda import compiler

    device = Device()
    device.set_current()
    stream = device.default_stream
    code = ObjectCode.from_cubin(compiler.compile(kernel_source(groups), no_extern_c=True))
    buffer = device.allocate(8, stream=stream)
    names = {
        "launch": launch, "stream": stream, "kernel": code.get_kernel("kernel"),
        "kept": (buffer, code),
        "config": LaunchConfig(grid=1, block=BLOCK, is_cooperative=cooperative),
        "x": int(buffer.handle), "y": int(buffer.handle), "n": np.int32(1), "a": np.float32(2),
    }  # fmt: skip
    return f"launch(stream, config, kernel, {arguments(groups)})", names


def cupy(groups: int, cooperative: bool) -> Statement:
    import cupy

    kernel = cupy.RawKernel(kernel_source(groups), "kernel", enable_cooperative_groups=cooperative)
    x = cupy.zeros(1, cupy.float32)
    names = {"kernel": kernel, "x": x, "y": x, "n": np.int32(1), "a": np.float32(2)}
    return f"kernel((1,), ({BLOCK},), ({arguments(groups)}))", names


def triton(groups: int, cooperative: bool) -> Statement:
    import torch

    source = f"""
import triton, triton.language as tl
@triton.jit
def kernel({parameters(groups)}):
    if n0 < 0:
        tl.store(y0, a0 * tl.load(x0))
"""
    x = torch.zeros(1, device="cuda")
    options = {"num_warps": 1, "launch_cooperative_grid": cooperative}
    compiled = _import_source(source).kernel[(1,)](*[x, x, 3, 2.0] * groups, **options)
    # Launching the compiled kernel skips the search for a specialization.
    return f"run({arguments(groups)})", {
        "run": compiled[(1, 1, 1)],
        "x": x,
        "y": x,
        "n": 3,
        "a": 2.0,
    }


def numba_cuda(groups: int, cooperative: bool) -> Statement:
    if not hasattr(np, "row_stack"):
        np.row_stack = np.vstack  # numba-cuda needs it, and NumPy 2.5 has dropped it.
    from numba import config, cuda

    config.CUDA_LOW_OCCUPANCY_WARNINGS = False
    # Numba launches cooperatively if it finds a grid sync.
    source = f"""
from numba import cuda
def kernel({parameters(groups)}):
    if n0 < 0:
        y0[0] = a0 * x0[0]
        {"cuda.cg.this_grid().sync()" if cooperative else ""}
"""
    signature = f"void({', '.join(['float32[::1], float32[::1], int32, float32'] * groups)})"
    kernel = cuda.jit(signature)(_import_source(source).kernel)
    x = cuda.device_array(1, np.float32)
    names = {"run": kernel[1, BLOCK], "x": x, "y": x, "n": np.int32(1), "a": np.float32(2)}
    return f"run({arguments(groups)})", names


PEERS = {"cuda.core": cuda_core, "CuPy": cupy, "Triton": triton, "numba-cuda": numba_cuda}


def make_arrays(library: str) -> dict[str, Any]:
    if library == "PyTorch":
        import torch

        x, y = (torch.zeros(1, device="cuda") for _ in range(2))
    elif library == "JAX":
        import jax.numpy

        x, y = (jax.numpy.zeros(1, "float32").block_until_ready() for _ in range(2))
    else:
        import cupy

        x, y = (cupy.zeros(1, cupy.float32) for _ in range(2))
    return {"x": x, "y": y}


def cuda_core_with(library: str, groups: int) -> Statement:
    statement, names = cuda_core(groups, False)
    pointer = ".data_ptr()" if library == "PyTorch" else ".data.ptr"
    return statement.replace("x, y,", f"x{pointer}, y{pointer},"), names | make_arrays(library)


def tvm_ffi_with(library: str, groups: int) -> Statement:
    """A wrapper in C++ that checks nothing, and launches in the arrays' current stream."""
    import tvm_ffi.cpp

    view = "tvm::ffi::TensorView"
    declared = ", ".join(f"{view} x{i}, {view} y{i}, int n{i}, float a{i}" for i in range(groups))
    passed = ", ".join(
        f"(float *)x{i}.data_ptr(), (float *)y{i}.data_ptr(), n{i}, a{i}" for i in range(groups)
    )
    source = f"""{kernel_source(groups)}
void run({declared}) {{
  const auto stream = (cudaStream_t)TVMFFIEnvGetStream(kDLCUDA, x0.device().device_id);
  kernel<<<1, {BLOCK}, 0, stream>>>({passed});
}}"""
    module = tvm_ffi.cpp.load_inline(f"peer{groups}", cuda_sources=source, functions="run")
    return f"run({arguments(groups)})", {"run": module.run, "n": 1, "a": 2.0} | make_arrays(library)


# Plain launches, by the library of their arrays.
PEERS_WITH_ARRAYS = {
    "PyTorch": {
        "cuda.core": partial(cuda_core_with, "PyTorch"),
        "Triton": partial(triton, cooperative=False),
        "apache-tvm-ffi": partial(tvm_ffi_with, "PyTorch"),
    },
    "CuPy": {
        "cuda.core": partial(cuda_core_with, "CuPy"),
        "CuPy": partial(cupy, cooperative=False),
        "apache-tvm-ffi": partial(tvm_ffi_with, "CuPy"),
    },
}
