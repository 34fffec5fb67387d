"""Each example checks its own result."""

import importlib.util
import os
import re
import shutil

import pytest
import scipy.io
import scipy.sparse
from harness import ROOT, run_python

EXAMPLES = ROOT / "examples"


@pytest.mark.parametrize(
    "name",
    [
        "first_kernel",
        "loop_to_kernel",
        "heat_stencil",
        "breadth_first_search",
        "graph_replay",
        "k_means",
        "parameter_sweep",
    ],
)
def test_example(name):
    assert "correct" in run_python(EXAMPLES / f"{name}.py").stdout


def test_shallow_water():
    result = run_python(EXAMPLES / "shallow_water.py", 0.5)
    assert "correct" in result.stdout
    assert "1000/1000" in result.stderr


@pytest.mark.parametrize(
    "command",
    [
        "breadth_first_search.py 20000",
        "conjugate_gradient.py --side=40",
        "heat_stencil.py --steps=200 --side=256",
        "k_means.py 10000",
        "shallow_water.py 0.05",
    ],
)
def test_interrupts(command):
    """INTERRUPTS=200 gives the full run."""
    script, *arguments = command.split()
    result = run_python(ROOT / "test/interrupt_example.py", EXAMPLES / script, *arguments)
    print(script, result.stdout.splitlines()[-1])


@pytest.mark.parametrize("name", ["conjugate_gradient", "shallow_water"])
def test_interrupts_with_no_wait(name, tmp_path):
    """INTERRUPTS=50 gives the full run. Either kernel would run for some seconds."""
    argument = 10
    if name == "conjugate_gradient":
        argument, rows = tmp_path / "line.mtx", 400_000
        line = scipy.sparse.diags([-1.0, 2.0, -1.0], [-1, 0, 1], shape=(rows, rows))
        scipy.io.mmwrite(argument, line, symmetry="symmetric")
    result = run_python(
        ROOT / "test/interrupt_blocked_example.py", EXAMPLES / f"{name}.py", argument
    )
    summary = result.stdout.splitlines()[-1]
    print(name, summary)
    assert result.stderr.count("results are incomplete") >= int(summary.split()[0]) / 2


@pytest.mark.usefixtures("hopper")
@pytest.mark.parametrize("name", ["dependent_launch", "cluster_histogram"])
def test_example_for_hopper(name):
    assert "correct" in run_python(EXAMPLES / f"{name}.py").stdout


def test_other_libraries():
    installed = [name for name in ("torch", "cupy") if importlib.util.find_spec(name)]
    if not installed:
        pytest.skip("needs PyTorch or CuPy")
    assert run_python(EXAMPLES / "other_libraries.py").stdout == "".join(
        f"{name}: correct\n" for name in installed
    )


def test_torch_custom_op():
    if not importlib.util.find_spec("torch"):
        pytest.skip("needs PyTorch")
    assert "correct" in run_python(EXAMPLES / "torch_custom_op.py").stdout


@pytest.mark.skipif(
    not (shutil.which("mpirun") and importlib.util.find_spec("mpi4py")), reason="needs MPI"
)
def test_mpi():
    as_root = (
        {"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1"}
        if os.geteuid() == 0
        else {}
    )
    result = run_python(EXAMPLES / "mpi_sum.py", launcher=("mpirun", "-n", "2"), env=as_root)
    assert re.search("2 ranks.*correct", result.stdout)
