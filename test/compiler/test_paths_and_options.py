"""SourceModule builds what was named, whatever the names of the folders and the options."""

import importlib
import os
import pickle
import re
import shutil
import tempfile
import tracemalloc
from pathlib import Path

import harness
import numpy as np
import pytest
from kernels import received
from pycuda import compiler
from pycuda import driver as drv

import pycuda_coop
from pycuda_coop import ArgumentError, SourceModule
from pycuda_coop._compiler import cache
from pycuda_coop._compiler.nvcc import Output
from pycuda_coop._compiler.paths import Links
from pycuda_coop._graphs import conditions
from pycuda_coop._signatures import names
from pycuda_coop._signatures.symbols import Symbols

ODD = "O'Brien, $HOME `touch ran` josé"
SOURCE = '#include "value.h"\n__global__ void k(char *out, VALUE v) { memcpy(out, &v, sizeof v); }'


def header(folder, type_name):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "value.h").write_text(f"#define VALUE {type_name}\n")
    return folder


def type_in(**arguments):
    kernel = SourceModule(SOURCE, **arguments).get_function("k")
    return re.search(r"(\w+) v\)", repr(kernel))[1]


@pytest.fixture(autouse=True)
def _own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYCUDA_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.delenv("PYCUDA_DISABLE_CACHE", raising=False)


def test_grid_kernel_with_everything_under_odd_names(tmp_path):
    home = tmp_path / ODD
    shutil.copytree(Path(pycuda_coop.__file__).parent, home / "site" / "pycuda_coop")
    for extra in Path(pycuda_coop.__file__).parents[1].glob("pycuda_coop*.libs"):
        shutil.copytree(extra, home / "site" / extra.name)
    header(home / ODD, "float")
    (home / "sum.cu").write_text("""
        #include <pycuda_coop/grid.cuh>
        #include "value.h"
        struct Job { VALUE *out; VALUE each; };
        __global__ void total(pycuda_coop::Grid grid, Job job) { *job.out = grid.sum(job.each); }
    """)
    harness.run_script(
        f"""
        import os, sys
        sys.path.insert(0, {str(home / "site")!r})
        os.chdir({str(home)!r})
        import pycuda.autoinit, pycuda_coop
        from pycuda import gpuarray
        assert "Brien" in pycuda_coop.get_include()
        settings = dict(options=["-O2"], include_dirs=[{ODD!r}])
        module = pycuda_coop.SourceModule.from_file("sum.cu", **settings)
        out = gpuarray.empty(1, "f4")
        module.get_function("total")(dict(out=out, each=0.5), block=64, grid=4)
        pycuda_coop.wait()
        assert not harness.ON_GPU or out.get() == 128
        """,
        env={"TMPDIR": str(home)},
    )
    assert not list(tmp_path.rglob("ran"))


def test_comma_in_a_folder(tmp_path):
    header(tmp_path / "run", "int")
    header(tmp_path / "run,v2", "float")
    assert type_in(include_dirs=["run,v2"]) == type_in(options=["-Irun,v2"]) == "float"
    header(tmp_path / "run,v2", "int")
    assert type_in(include_dirs=["run,v2"]) == "int"


def test_errors_have_the_users_path(tmp_path):
    (header(tmp_path / ODD, "int") / "value.h").write_text("#error no\n")
    with pytest.raises(drv.CompileError) as caught:
        type_in(include_dirs=[ODD])
    assert f"{tmp_path / ODD}/value.h" in caught.value.stderr
    assert f"{tempfile.gettempdir()}/tmp" not in caught.value.stderr


@pytest.mark.parametrize("options", [["-I {}"], ['-I"{}"'], ["-Xcompiler", "-I{}"], ["-I", "{}"]])
def test_spellings_of_an_include_folder(tmp_path, options):
    folder = header(tmp_path / "inc", "float")
    assert type_in(options=[each.format(folder) for each in options]) == "float"


def test_relative_folder_from_two_places(tmp_path):
    for name in ("int", "float"):
        os.chdir(header(tmp_path / name / "inc", name).parent)
        assert type_in(options=["-Iinc"]) == name


def test_edited_options_file(tmp_path):
    for name in ("int", "float"):
        (tmp_path / "flags").write_text(f"-I{header(tmp_path / name, name)}\n")
        assert type_in(options=["--options-file", "flags"]) == name


def test_changed_includes_variable(tmp_path, monkeypatch):
    for name in ("int", "float"):
        monkeypatch.setenv("INCLUDES", f"-I{header(tmp_path / name, name)}")
        assert type_in() == name


@pytest.mark.parametrize(
    "arguments", [{"arch": "native"}, {"arch": "all-major"}, {"options": ["-dopt=on"]}]
)
def test_types_are_known(tmp_path, arguments):
    module = SourceModule(SOURCE, include_dirs=[header(tmp_path, "float")], **arguments)
    kernel = module.get_function("k")
    assert received(lambda out: kernel(out, np.int32(3), block=1), 4) == np.float32(3).tobytes()


@pytest.mark.parametrize(
    "options", [[], ["-dopt=on"], ["--dopt", "on"], ["-lineinfo", "-Werror", "all-warnings"]]
)
def test_get_dtype(options):
    source = "\ufeffstruct S { int n; double a; };\n__global__ void k(S) {}"
    assert SourceModule(source, options=options).get_dtype("S").itemsize == 16


GRID = "#include <pycuda_coop/grid.cuh>\n"


def assert_is_checked_and_gets_its_grid(name):
    source = f"{GRID}__global__ void {name}(pycuda_coop::Grid, float *out, float a) {{ *out = a; }}"
    kernel = SourceModule(source).get_function(name)
    assert received(lambda out: kernel(out, 3, block=1), 4)[-4:] == np.float32(3).tobytes()
    with pytest.raises(ArgumentError, match="complex"):
        kernel(None, np.complex64(1j), block=1)


@pytest.mark.parametrize("length", [1200, 40_000])
def test_long_symbol(length):
    assert_is_checked_and_gets_its_grid("n" * length)


def test_symbol_that_the_demangler_cannot_read(monkeypatch):
    monkeypatch.setattr(names, "_demangled", str)
    assert_is_checked_and_gets_its_grid("unreadable")


def test_grid_kernel_that_calls_another_unit():
    source = (
        GRID
        + """
        extern __device__ float elsewhere();
        __global__ void k(pycuda_coop::Grid grid, float *out) { *out = grid.sum(elsewhere()); }
    """
    )
    with pytest.raises(drv.LogicError, match=r"elsewhere.*cannot be linked.*#include"):
        SourceModule(source, options=["-rdc=true"]).get_function("k")


@pytest.mark.skipif(not shutil.which("clang++"), reason="needs clang++")
def test_edited_header_under_an_accent_with_clang(tmp_path):
    for name in ("int", "float"):
        folder = header(tmp_path / "josé", name)
        assert type_in(options=["-ccbin", "clang++"], include_dirs=[folder]) == name


def test_included_files_in_clangs_spelling(tmp_path):
    (tmp_path / "kernel.ii").write_bytes(b'\n# 1 "/jos\\303\\251/value.h" 1\n')
    output = Output(tmp_path, tmp_path, Links(tmp_path, tmp_path))
    assert output.included_files() == ["/josé/value.h"]


def test_curandom_is_built(tmp_path):
    (tmp_path / "cache").mkdir()
    values = importlib.import_module("pycuda.curandom").rand(1000).get()
    assert not harness.ON_GPU or 0.4 < values.mean() < 0.6


def test_pickling_a_kernel():
    with pytest.raises(RuntimeError, match="compile that in the worker"):
        pickle.dumps(SourceModule("__global__ void k() {}").get_function("k"))


def test_memory_is_linear_in_a_name():
    symbol = "_Z1kIJ" + "5Named" * 900 + "EEvv"
    tracemalloc.start()
    try:
        assert Symbols("kernel", [symbol]).find("k<Named, Named>") == symbol
        assert tracemalloc.get_traced_memory()[1] < 100 * len(symbol)
    finally:
        tracemalloc.stop()


def test_conditions_are_compiled_with_the_default_flags(monkeypatch):
    monkeypatch.setattr(compiler, "DEFAULT_NVCC_FLAGS", ["-ccbin", "no-such-compiler"])
    with pytest.raises(drv.CompileError, match="no-such-compiler"):
        conditions._compile_setters()


def test_no_nvcc():
    with pytest.raises(OSError, match="Install the CUDA Toolkit"):
        SourceModule("", nvcc="no-such-nvcc")


def test_cache_drops_what_was_used_longest_ago(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "_MOST_BYTES", 2500)
    store, entry = cache.Cache(tmp_path), cache.Entry({}, bytes(1000))
    (tmp_path / "pycudas.cubin").write_bytes(bytes(5000))
    for age, key in enumerate(["used", "idle"]):
        store.store(key, entry)
        os.utime(tmp_path / f"{key}.coop", (age, age))
    store.load("used")
    store.store("new", entry)
    assert {path.stem for path in tmp_path.iterdir()} == {"used", "new", "pycudas"}


def test_relocatable_code_that_the_driver_calls_invalid(recorder):
    source = "extern __device__ int other(); __global__ void k(int *out) { *out = other(); }"
    recorder.fail("cuModuleLoadDataEx", 200)
    with pytest.raises(drv.LogicError, match=r"does not define: other.*DynamicSourceModule"):
        SourceModule(source, options=["-rdc=true"]).get_function("k")


def test_file_in_utf_16(tmp_path):
    (tmp_path / "k.cu").write_text("__global__ void k() {}", "utf-16")
    with pytest.raises(drv.CompileError, match="saved as UTF-16"):
        SourceModule.from_file("k.cu")


def test_number_among_the_options():
    with pytest.raises(TypeError, match="options must be a list of strings"):
        SourceModule(SOURCE, options=["-maxrregcount", 32])


def test_parameter_in_another_script():
    source = "__global__ void k(int *out, int λ, int v_u2000) { *out = λ; out[1] = v_u2000; }"
    kernel = SourceModule(source).get_function("k")
    assert "int λ, int v_u2000" in repr(kernel)
    sent = received(lambda out: kernel(out, v_u2000=8, λ=7, block=1), 8)
    assert sent == np.int32([7, 8]).tobytes()
