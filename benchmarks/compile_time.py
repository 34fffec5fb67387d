"""The time from source to Function: pycuda_coop.SourceModule beside PyCUDA's class."""

from __future__ import annotations

import tempfile
from functools import partial

import pycuda.autoinit  # noqa: F401
from pycuda import compiler
from timing import interleaved, print_machine, seconds_for

import pycuda_coop

SOURCES = {
    "small": 'extern "C" __global__ void k0(float *x) { *x += 1; }',
    "grid sync": "#include <cooperative_groups.h>\n"
    'extern "C" __global__ void k0() { cooperative_groups::this_grid().sync(); }',
    "100 kernels": "".join(
        f'extern "C" __global__ void k{i}(double *x) {{ *x = sin(*x) + {i}; }}\n'
        for i in range(100)
    ),
}


def build(module_class: type, source: str, cache_dir: str | None) -> None:
    with tempfile.TemporaryDirectory() as empty:
        module_class(source, no_extern_c=True, cache_dir=cache_dir or empty).get_function("k0")


print_machine()
print(f"{'':20}{'PyCUDA':>12}{'pycuda_coop':>14}")
with tempfile.TemporaryDirectory() as cache:
    for name, source in SOURCES.items():
        for state, folder in (("cold", None), ("cached", cache)):
            classes = (compiler.SourceModule, pycuda_coop.SourceModule)
            theirs, ours = interleaved(
                {c: seconds_for(partial(build, c, source, folder)) for c in classes}, 3
            ).values()
            print(
                f"{name:12}{state:8}{1e3 * theirs:9.1f} ms{1e3 * ours:11.1f} ms"
                f"{ours / theirs:7.2f}x"
            )
