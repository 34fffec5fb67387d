"""Files, include folders and the cache."""

import gc
import os
import shutil
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from harness import run_script
from pycuda import compiler
from pycuda import driver as drv

from pycuda_coop import ArgumentError, SourceModule
from pycuda_coop._compiler.background import BackgroundBuild

INCLUDING = '#include "types.h"\n__global__ void k(T x) {}'


@pytest.fixture
def compiles(monkeypatch, tmp_path):
    """The commands that are waited for, with a cache and a working folder of the test's own."""
    commands, run = [], compiler.call_capture_output

    def counted(command, **keywords):
        commands.extend([command] * ("--version" not in command))
        return run(command, **keywords)

    monkeypatch.setattr(compiler, "call_capture_output", counted)
    monkeypatch.setenv("PYCUDA_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)
    return commands


def write(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text)


def type_of(module):
    return repr(module.get_function("k")).removeprefix("<kernel k(").removesuffix(" x)>")


@pytest.mark.parametrize(
    "keywords",
    [
        {"include_dirs": ["kernels"]},
        {"include_dirs": [Path("kernels")]},
        {"options": ["-Ikernels"]},
        {"options": ["-I", "kernels", "--keep"]},
    ],
)
def test_relative_folders(compiles, keywords):
    write("kernels/types.h", "using T = float;")
    assert type_of(SourceModule(INCLUDING, **keywords)) == "float"


@pytest.mark.parametrize("folder", ["plain", "with space, # $x é"])
def test_from_file(compiles, folder):
    write(f"{folder}/wave.cu", "\ufeff" + INCLUDING.replace("\n", "\r\n"))
    write(f"{folder}/types.h", '#include "../outer.h"')
    for name in ("float", "double"):
        write("outer.h", f"using T = {name};")
        for path in (f"{folder}/wave.cu", Path(folder, "wave.cu")):
            assert type_of(SourceModule.from_file(path, options=["-O1"])) == name
    assert len(compiles) == 2


def test_errors_name_the_file_and_line(compiles, tmp_path):
    write("wave.cu", "\n\n__global__ void k() { missing(); }")
    with pytest.raises(drv.CompileError, match=rf"(?s)of {tmp_path}/wave.cu failed.*wave.cu\(3\)"):
        SourceModule.from_file("wave.cu")
    with pytest.raises(FileNotFoundError, match=r"other\.cu"):
        SourceModule.from_file("other.cu")
    with pytest.raises(TypeError, match="from_file"):
        SourceModule(Path("wave.cu"))


def test_a_header_counts_by_its_contents(compiles):
    for name, total in [("float", 1), ("float", 1), ("short", 2)]:
        write("include/types.h", f"using T = {name};")
        os.utime("include/types.h", (1, 1))
        assert type_of(SourceModule(INCLUDING, include_dirs=["include"])) == name
        assert len(compiles) == total


@pytest.mark.parametrize("header", ["types.h", "deep/types.h"])
def test_a_new_header_hides_the_old(compiles, header):
    source, folders = INCLUDING.replace("types.h", header), ["first", "second"]
    write("first/deep/unrelated.h", "")
    for folder, name in [("second", "float"), ("first", "double")]:
        write(f"{folder}/{header}", f"using T = {name};")
        assert type_of(SourceModule(source, include_dirs=folders)) == name
    write("first/results.txt", "")
    SourceModule(source, include_dirs=folders)
    assert len(compiles) == 2


def test_a_header_that_only_has_include_looks_for(compiles):
    source = """#if __has_include("wide.h")
    __global__ void k(double x) {}
    #else
    __global__ void k(float x) {}
    #endif"""
    write("folder/unrelated.h", "")
    assert type_of(SourceModule(source, include_dirs=["folder"])) == "float"
    write("folder/wide.h", "")
    assert type_of(SourceModule(source, include_dirs=["folder"])) == "double"


def test_options_environment_and_compiler_count(compiles, monkeypatch):
    source = "__global__ void k(ARG x) {}"
    assert type_of(SourceModule(source, options=["-DARG=int"])) == "int"
    for name in ("float", "double"):
        monkeypatch.setenv("NVCC_APPEND_FLAGS", f"-DARG={name}")
        assert type_of(SourceModule(source)) == name
    monkeypatch.delenv("NVCC_APPEND_FLAGS")
    for name in ("short", "long"):
        write("my-nvcc", f'#!/bin/sh\nexec {shutil.which("nvcc")} -DARG={name} "$@"')
        os.chmod("my-nvcc", 0o755)
        assert type_of(SourceModule(source, nvcc="./my-nvcc")) == name


@pytest.fixture
def started(monkeypatch):
    """The compiles that run beside another: their processes and folders."""
    builds, start = [], BackgroundBuild.__init__

    def noted(build, command, working_folder, folder):
        start(build, command, working_folder, folder)
        builds.append((build._process, folder))

    monkeypatch.setattr(BackgroundBuild, "__init__", noted)
    return builds


def test_layouts_are_compiled_once_and_beside_the_module(compiles, started):
    source = "struct S { int n; };\n__global__ void k(const S s) {}"
    for _ in range(2):
        SourceModule(source).get_function("k")({"n": 1}, block=1)
    assert len(compiles) == len(started) == 1
    assert not started[0][1].exists()


def test_raw_bytes_wait_for_no_layouts(compiles, started, monkeypatch):
    monkeypatch.setattr(BackgroundBuild, "succeeds", None)
    source = "struct S { int n; };\n__global__ void k(S s) {}"
    SourceModule(source).get_function("k")(np.void(b"1234"), block=1)
    assert len(compiles) == len(started) == 1


def test_built_in_types_need_no_layouts(compiles, started):
    source = "template <class T> __global__ void k(const T *x, size_t n, float3 v) {}"
    SourceModule(source, instantiate=["k<float>"]).get_function("k")(None, 1, (1, 2, 3), block=1)
    assert (len(compiles), started) == (1, [])


def test_a_killed_compile_of_the_layouts_is_made_again(compiles, started, monkeypatch):
    run = compiler.call_capture_output

    def killing(command, **keywords):
        if started and started[0][0].poll() is None:
            os.killpg(started[0][0].pid, signal.SIGKILL)
        return run(command, **keywords)

    monkeypatch.setattr(compiler, "call_capture_output", killing)
    kernel = SourceModule("struct S { int n; };\n__global__ void k(S s) {}").get_function("k")
    with pytest.raises(ArgumentError, match="has int at byte 0"):
        kernel(np.array((1,), [("n", "f4")]), block=1)
    assert len(compiles) == 2


@pytest.mark.usefixtures("compiles")
def test_unused_layouts_leave_nothing_behind(started):
    SourceModule("struct S { int n; };\n__global__ void k(S s) {}")
    gc.collect()
    [(process, folder)] = started
    assert process.returncode is not None
    assert not folder.exists()


def test_a_header_that_has_changed_does_not_describe_the_old_module(compiles):
    write("types.h", "struct T { int a; float b; };")
    module = SourceModule(INCLUDING, include_dirs=["."])
    write("types.h", "struct T { float b; int a; };")
    with pytest.raises(ArgumentError, match=r"types\.h has changed"):
        module.get_function("k")({"a": 1, "b": 2}, block=1)
    with pytest.raises(drv.LogicError, match=r"types\.h has changed"):
        module.get_dtype("T")


@pytest.mark.parametrize("kept", [0, 10, 1000, -1])
def test_cache_survives_a_truncated_entry(tmp_path, kept):
    source = "__global__ void k() {}"
    SourceModule(source, cache_dir=str(tmp_path))
    (entry,) = tmp_path.iterdir()
    size = entry.stat().st_size
    entry.write_bytes(entry.read_bytes()[:kept])
    (tmp_path / "users_own.fatbin").write_bytes(b"")
    SourceModule(source, cache_dir=str(tmp_path)).get_function("k")(block=1)
    assert entry.stat().st_size == size
    assert (tmp_path / "users_own.fatbin").exists()


@pytest.mark.parametrize("folder", ["/proc/self", "/dev/null/cache", False])
def test_cache_that_cannot_be_written(folder):
    assert type_of(SourceModule("__global__ void k(int x) {}", cache_dir=folder)) == "int"


def test_full_disk_leaves_nothing_behind(compiles, monkeypatch):
    def fill_up(path, data):
        path.touch()
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", fill_up)
    assert type_of(SourceModule("__global__ void k(int x) {}")) == "int"
    assert os.listdir("cache") == []


def test_processes_share_a_cache(tmp_path):
    script = """
        import pycuda.autoinit, pycuda_coop
        for i in range(3):
            pycuda_coop.SourceModule(f"__global__ void k{i}() {{}}").get_function(f"k{i}")(block=1)
    """
    environment = {"PYCUDA_CACHE_DIR": str(tmp_path)}
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda _: run_script(script, env=environment), range(2)))
    assert len(list(tmp_path.iterdir())) == 3
