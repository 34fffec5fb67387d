"""Builds a wheel of unmodified PyCUDA on a machine that may have no driver and no toolkit."""

from __future__ import annotations

import shutil
import tempfile
from pathlib import Path

from common import BUILD, PYCUDA_VERSION, pip, run, site_packages, toolkit_include, wheel_tag

# Unpinned, these pull in newer parts that do not work together.
NVCC_PACKAGES = [
    f"nvidia-{part}==13.0.*"
    for part in ("cuda-nvcc", "cuda-crt", "cuda-runtime", "cuda-cccl", "nvvm")
]
# PyCUDA links with it. The wheel that is built here looks for it beside itself, where pip puts it.
CURAND_PACKAGE = "nvidia-curand==10.4.*"
CURAND_LIBRARY = Path("nvidia/cu13/lib/libcurand.so.10")


def ensure_nvcc(python: Path) -> Path:
    """The machine's nvcc, or else PyPI's, installed into the environment of `python`."""
    if found := shutil.which("nvcc"):
        return Path(found)
    pip(python, "install", *NVCC_PACKAGES)
    # nvcc finds its parts relative to its own path, so a symlink would not do.
    wrapper = python.parent / "nvcc"
    wrapper.write_text(f'#!/bin/sh\nexec "{site_packages(python)}/nvidia/cu13/bin/nvcc" "$@"\n')
    wrapper.chmod(0o755)
    return wrapper


def pycuda_wheel(python: Path, version: str = PYCUDA_VERSION) -> Path:
    """The wheel for `python`, built on first use and kept."""
    kept = BUILD / "pycuda-wheels"
    pattern = f"pycuda-{version}-{wheel_tag(python)}-*.whl"
    if not any(kept.glob(pattern)):
        print(f"Building PyCUDA {version}; this takes a few minutes, once.", flush=True)
        with tempfile.TemporaryDirectory() as scratch:
            _build(python, version, Path(scratch), kept)
    return next(kept.glob(pattern))


def _cuda_includes(python: Path, version: str, scratch: Path) -> list[Path]:
    def from_pypi(*packages: str) -> list[Path]:
        pip(python, "install", "--no-deps", "--target", scratch, *packages)
        return sorted(scratch.glob("nvidia/*/include"), reverse=True)

    if version < "2025":  # These do not compile with CUDA 13's cuCtxCreate.
        return from_pypi("nvidia-cuda-runtime-cu12", "nvidia-cuda-profiler-api-cu12")
    toolkit = toolkit_include(ensure_nvcc(python))
    return [toolkit, *from_pypi("nvidia-cuda-profiler-api==13.0.*", CURAND_PACKAGE)]


def _build(python: Path, version: str, scratch: Path, destination: Path) -> None:
    includes = _cuda_includes(python, version, scratch)

    # One symbol makes the linker note the driver's name. The rest are bound at import.
    (scratch / "stub.cpp").write_text('extern "C" void cuInit() {}\n')
    run("g++", "-shared", "-Wl,-soname,libcuda.so.1", "stub.cpp", "-o", "libcuda.so", cwd=scratch)

    pip(python, "download", "--no-deps", "--no-binary=pycuda", "-d", scratch, f"pycuda=={version}")
    run("tar", "xf", next(scratch.glob("pycuda-*.tar.gz")), "--no-same-owner", cwd=scratch)
    source = scratch / f"pycuda-{version}"
    settings = {
        "CUDA_ROOT": str(includes[0].parent),
        "CUDA_INC_DIR": [str(folder) for folder in includes],
        "CUDADRV_LIB_DIR": [str(scratch)],
        "CUDA_ENABLE_CURAND": (scratch / CURAND_LIBRARY).exists(),
        "CURAND_LIB_DIR": [str(scratch / CURAND_LIBRARY.parent)],
        "CURAND_LIBNAME": [f":{CURAND_LIBRARY.name}"],
        "CXXFLAGS": ["-g0", "-w"],
        "LDFLAGS": ["-s", f"-Wl,-rpath,$ORIGIN/../{CURAND_LIBRARY.parent}"],
    }
    (source / "siteconf.py").write_text("".join(f"{k} = {v!r}\n" for k, v in settings.items()))
    pip(python, "wheel", "--no-deps", "--wheel-dir", destination, source)
