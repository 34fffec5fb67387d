"""The time from source to Function: pycuda_coop.SourceModule beside PyCUDA's class.

Then the time of get_function in a small and a large module, and from an edit to the result.
"""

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


def look_up_a_hundred(module: pycuda_coop.SourceModule, count: int) -> None:
    module._resolved.clear()  # So that each name is searched for.
    for number in range(0, count, count // 100):
        module.get_function(f"k{number}")


look_ups = {}
for count in (100, 10_000):
    many = "".join(f"__global__ void k{i}(float *) {{}}\n" for i in range(count))
    look_ups[count] = seconds_for(partial(look_up_a_hundred, pycuda_coop.SourceModule(many), count))
for count, seconds in interleaved(look_ups, 9).items():
    print(f"get_function among {count:6} kernels: {1e4 * seconds:.0f} us")


def edit_and_run(declaration: str, parameters: str, *values: object) -> None:
    source = f"{declaration}\n__global__ void k({parameters}) {{}}"
    pycuda_coop.SourceModule(source, cache_dir=False).get_function("k")(*values, block=1)


edits = {
    "plain": partial(edit_and_run, "", "int n, double dt", 1, 2.0),
    "struct": partial(edit_and_run, "struct S { int n; double dt; };", "S s", {"n": 1, "dt": 2.0}),
}
plain, struct = interleaved({name: seconds_for(run) for name, run in edits.items()}, 7).values()
print(f"From an edit to the result: {1e3 * plain:.0f} ms, and {struct / plain:.2f}x with a struct")
