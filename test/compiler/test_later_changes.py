"""A module's later compiles, and the cache, describe the code that was named."""

from pathlib import Path

import numpy as np
import pytest
from kernels import received
from pycuda import driver as drv

from pycuda_coop import SourceModule

INCLUDING = "#include <types.h>\n__global__ void k(T x) {}"
PAIR = """
struct Pair { FIRST n; SECOND a; };
__global__ void k(char *out, Pair pair) { memcpy(out, &pair, sizeof pair); }
"""
INT_AND_FLOAT = np.int32(1).tobytes() + np.float32(2).tobytes()


@pytest.fixture(autouse=True)
def _own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYCUDA_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.delenv("PYCUDA_DISABLE_CACHE", raising=False)


def write(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text)


def type_in(source=INCLUDING, **arguments):
    kernel = SourceModule(source, **arguments).get_function("k")
    return repr(kernel).partition("k(")[2].split()[0]


def sent_pair(module):
    kernel = module.get_function("k")
    return received(lambda out: kernel(out, {"n": 1, "a": 2}, block=1), 8)


def test_environment_that_changes_after_the_module(monkeypatch):
    write("before/pair.h", "#define FIRST int\n#define SECOND float" + PAIR)
    write("after/pair.h", "#define FIRST float\n#define SECOND int" + PAIR)
    monkeypatch.setenv("CPATH", "before")
    module = SourceModule("#include <pair.h>")
    monkeypatch.setenv("CPATH", "after")
    monkeypatch.setenv("NVCC_APPEND_FLAGS", "--no-such-option")
    monkeypatch.setenv("PATH", "/usr/bin:/bin")
    assert sent_pair(module) == INT_AND_FLOAT


@pytest.mark.parametrize("named", ["inner flags", "outer"])
def test_options_file_that_changes_after_the_module(named):
    write("outer", "--options-file inner")
    inner = "inner" if named == "outer" else named
    write(inner, "-DFIRST=int -DSECOND=float")
    module = SourceModule(PAIR, options=["--options-file", named])
    write(inner, "-DFIRST=float -DSECOND=int")
    with pytest.raises(drv.LogicError, match=f"{inner} has changed"):
        module.get_dtype("Pair")


@pytest.mark.parametrize(("options", "first"), [([], "i4"), (["-G"], "f4")])
def test_struct_that_depends_on_a_debug_build(options, first):
    choice = "#ifdef __CUDACC_DEBUG__\n#define FIRST float\n#else\n#define FIRST int\n#endif"
    module = SourceModule(choice + PAIR, options=["-DSECOND=float", *options])
    assert module.get_dtype("Pair")["n"] == first


@pytest.mark.parametrize(("arch", "options"), [("compute_80", []), (None, ["-cubin"])])
def test_struct_with_only_one_kind_of_code(arch, options):
    module = SourceModule(PAIR, arch=arch, options=["-DFIRST=int", "-DSECOND=float", *options])
    assert sent_pair(module) == INT_AND_FLOAT


@pytest.mark.parametrize(
    ("link", "target"),
    [("current", "{}"), ("current/types.h", "{0}/{0}.h")],
    ids=["folder", "file"],
)
def test_link_to_a_system_header_that_is_moved(tmp_path, link, target):
    Path(link).parent.mkdir(exist_ok=True)
    for name in ("int", "char"):
        write(f"{name}/types.h", f"using T = {name};")
        write(f"{name}/{name}.h", f"using T = {name};")
    for name in ("int", "char"):
        Path(link).unlink(missing_ok=True)
        Path(link).symlink_to(tmp_path / target.format(name))
        assert type_in(options=["-isystem", str(tmp_path / "current")]) == name


def test_parent_of_a_linked_folder(tmp_path):
    write("project/include/types.h", "using T = float;")
    write("include/types.h", "using T = double;")
    Path("project/scripts").mkdir()
    Path("link").symlink_to(tmp_path / "project/scripts")
    assert type_in(include_dirs=["link/../include"]) == "float"


@pytest.mark.parametrize(
    ("definition", "options"), [('#define SITE "site.h"', []), ("", ['-DSITE="site.h"'])]
)
def test_has_include_of_a_macro(definition, options):
    source = f"""{definition}
    #if __has_include(SITE)
    __global__ void k(double x) {{}}
    #else
    __global__ void k(float x) {{}}
    #endif"""
    write("folder/unrelated.h", "")
    assert type_in(source, options=options, include_dirs=["folder"]) == "float"
    write("folder/site.h", "")
    assert type_in(source, options=options, include_dirs=["folder"]) == "double"
