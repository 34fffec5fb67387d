"""The code that the README, the manual and the examples show.

On a GPU it checks its own results. On the recording driver, its kernels must be launched.
"""

import ast
import inspect
import json
import re
from importlib import metadata

import numpy as np
import pytest
from harness import ON_GPU, ROOT, run_python

import pycuda_coop

README = (ROOT / "README.md").read_text()
SNIPPETS = sorted(ROOT.glob("doc/snippets/*.py"))
EXAMPLES = sorted(set(ROOT.glob("examples/*.py")) - {ROOT / "examples/matrix_files.py"})
NEED_OTHER_LIBRARIES = ("mpi_sum", "other_libraries", "torch_custom_op")
NEED_COMPUTED_VALUES = {"direction_step"}  # Launched only while a residual is too large.
OPTIONS = {
    "breadth_first_search": ["1000"],
    "conjugate_gradient": ["--side=10"],
    "heat_stencil": ["--steps=8", "--side=256"],
    "k_means": ["1000"],
}


def kernel_names(source):
    return set(re.findall(r"__global__ void\s+(?:__launch_bounds__\(.*?\)\s+)?(\w+)", source))


def test_readme():
    names = {}
    for code in re.findall(r"```python\n(.*?)```", README, re.DOTALL):
        exec(code.replace("pycuda.autoinit", "pycuda.autoprimaryctx"), names)
    assert names["reverse"].requires_cooperative_launch
    if ON_GPU:
        rows = np.arange(1024)[::-1].reshape(16, 64)
        expected = rows / rows.sum(axis=1, keepdims=True)
        np.testing.assert_allclose(names["x"].get(), expected.ravel(), rtol=1e-6)


def test_version():
    assert pycuda_coop.__version__ == metadata.version("pycuda_coop")
    assert re.fullmatch(r"\d+\.\d+\.\d+", pycuda_coop.__version__)


@pytest.mark.gpu
@pytest.mark.parametrize("path", SNIPPETS, ids=lambda path: path.stem)
def test_snippet(path):
    # PyCUDA prints such a line when it first compiles some of its own kernels.
    lines = run_python(path).stdout.splitlines()
    assert [line for line in lines if not line.startswith("*** compiler output")] == ["correct"]


@pytest.mark.recording
@pytest.mark.parametrize(
    "path",
    [path for path in SNIPPETS + EXAMPLES if path.stem not in NEED_OTHER_LIBRARIES],
    ids=lambda path: path.stem,
)
def test_every_kernel_is_launched(path):
    runner = ROOT / "test/run_on_recording_driver.py"
    result = run_python(runner, path, *OPTIONS.get(path.stem, []))
    launched = json.loads(result.stdout.splitlines()[-1])
    names = kernel_names("".join(file.read_text() for file in path.parent.glob(f"{path.stem}.*")))
    assert names
    for name in names - NEED_COMPUTED_VALUES:
        assert any(symbol == name or f"{len(name)}{name}" in symbol for symbol in launched), name


@pytest.mark.parametrize("name", NEED_OTHER_LIBRARIES)
def test_kernels_of_examples_for_other_libraries(recorder, name):
    tree = ast.parse((ROOT / f"examples/{name}.py").read_text())
    strings = (str(node.value) for node in ast.walk(tree) if isinstance(node, ast.Constant))
    (source,) = filter(kernel_names, strings)
    module = pycuda_coop.SourceModule(source)
    for kernel in map(module.get_function, kernel_names(source)):
        zeros = [0] * (len(inspect.signature(kernel).parameters) - 1)  # The last is **kwargs.
        kernel(*zeros, block=256, grid="max", cooperative=True)
        assert kernel.requires_cooperative_launch
        assert recorder.take_launch().block == (256, 1, 1)
