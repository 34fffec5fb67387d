"""__restrict__ is ignored in a module whose kernels wait for other blocks."""

import re

import numpy as np
import pytest
from checked import run_check
from pycuda import gpuarray

from pycuda_coop import SourceModule
from pycuda_coop._compiler.cache import Cache
from pycuda_coop._compiler.nvcc import Compiler
from pycuda_coop._compiler.program import Program
from pycuda_coop._signatures import fatbin

WAITS = {
    "groups": "cooperative_groups::this_grid().sync()",
    "grid": "grid.sync()",
    "cluster": "cooperative_groups::this_cluster().sync()",
    "dependent": "cudaGridDependencySynchronize()",
}
HEADERS = "#include <cooperative_groups.h>\n#include <pycuda_coop/grid.cuh>\n"
PLAIN = "__global__ void copy(const int *__restrict__ in, int *__restrict__ out) { *out = *in; }\n"


def rereading(way, word="__restrict__", prefix=""):
    """Reads x[7] before and after another block's write."""
    grid = "pycuda_coop::Grid grid, " * (way == "grid")
    return f"""{HEADERS}{prefix}
    __global__ void reread({grid}int *{word} x, int *{word} out) {{
      const int before = x[7];
      {WAITS[way]};
      if (blockIdx.x == 1 && threadIdx.x == 0) x[7] = before + 1;
      {WAITS[way]};
      out[blockIdx.x * blockDim.x + threadIdx.x] = x[7] - before;
    }}"""


def ptx_of(loaded):
    return "".join(fatbin.ptx_texts(loaded._entry.image))


def loads_of_x7(ptx):
    return len(re.findall(r"ld\.global\.[usb]32\s+%r\d+, \[%rd\d+\+28\]", ptx))


@pytest.mark.recording
@pytest.mark.parametrize("word", ["__restrict__", "__restrict"])
@pytest.mark.parametrize("way", WAITS)
@pytest.mark.parametrize("arch", ["sm_90", "sm_100"])
def test_both_loads_are_kept(way, word, arch):
    """Only compiled, since the recording driver loads no code for sm_100."""
    nvcc = Compiler("nvcc", None, arch, None, None, keep=False)
    image = Program(rereading(way, word), "", "kernel.cu", nvcc, Cache(None)).module.image
    assert loads_of_x7("".join(fatbin.ptx_texts(image))) == 2


@pytest.mark.recording
def test_word_that_only_a_header_has(tmp_path):
    (tmp_path / "k.cu").write_text(rereading("groups", "ONLY"))
    for _ in ("compiled", "cached"):
        module = SourceModule.from_file(
            tmp_path / "k.cu", options=["-DONLY=__restrict__"], cache_dir=tmp_path
        )
        assert loads_of_x7(ptx_of(module._main)) == 2


@pytest.mark.recording
def test_template_that_is_instantiated_later():
    module = SourceModule(rereading("groups", prefix=PLAIN + "template <class T>"))
    assert "ld.global.nc" in ptx_of(module._main)
    module.get_function("reread<int>")
    assert loads_of_x7(ptx_of(module._resolved["reread<int>"][0])) == 2


@pytest.mark.recording
@pytest.mark.parametrize(
    "other", ["", "__global__ void k(pycuda_coop::Grid g, int *n) { *n = 1; }"]
)
def test_module_that_never_waits_keeps_the_word(other):
    assert "ld.global.nc" in ptx_of(SourceModule(HEADERS + PLAIN + other)._main)


def test_struct_of_a_kernel_whose_symbol_changes(recorder):
    """The word is part of the symbol here, so the compile for layouts must ignore it too."""
    source = """struct Pair { int a; float b; };
    __global__ void k(pycuda_coop::Grid g, Pair p, int *__restrict__ *x) { g.sync(), **x = p.a; }"""
    SourceModule(HEADERS + source).get_function("k")({"a": 1, "b": 2}, None, block=1)
    assert recorder.take_launch().parameters[1] == np.int32(1).tobytes() + np.float32(2).tobytes()


@pytest.mark.recording
def test_check_keeps_the_word_for_pycudas_class(tmp_path):
    (tmp_path / "program.py").write_text(
        "import pycuda.autoinit, pycuda.compiler\n"
        f"module = pycuda.compiler.SourceModule({HEADERS.splitlines()[0] + chr(10) + PLAIN!r}"
        " + '__global__ void k() { cooperative_groups::this_grid().sync(); }', no_extern_c=True)\n"
        "print('ld.global.nc' in module._pycuda_coop_sources[0].ptx.text)\n"
    )
    assert "True" in run_check(tmp_path / "program.py").stdout


@pytest.mark.gpu
@pytest.mark.parametrize("way", ["groups", "grid", "cluster"])
def test_every_thread_gets_the_new_value(way, request):
    if way == "cluster":
        request.getfixturevalue("hopper")
    x, out = gpuarray.zeros(8, np.int32), gpuarray.zeros(4 * 64, np.int32)
    launch = {"cluster": 4} if way == "cluster" else {"cooperative": True}
    SourceModule(rereading(way)).get_function("reread")(x, out, block=64, grid=4, **launch)
    assert (out.get() == 1).all()
