"""The conjugate gradient example gives one line for a file that it cannot use."""

import pytest
from harness import ROOT, run_python

SOLVER = ROOT / "examples/conjugate_gradient.py"
BANNER = "%%MatrixMarket matrix coordinate real general\n"


def assert_one_line(result, reason):
    assert result.returncode != 0
    (line,) = result.stderr.splitlines()
    assert reason in line


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (None, "No such file"),
        ("", "cannot be read"),
        ("1,2\n3,4\n", "cannot be read"),
        (BANNER + "2 2 2\n1 1 1\n", "cannot be read"),
        (BANNER + "2 3 1\n1 1 1\n", "2 x 3"),
        (BANNER + "2 2 3\n1 1 2\n2 2 2\n1 2 1\n", "not symmetric"),
        (BANNER + "2 2 2\n1 1 1\n2 2 -1\n", "not positive definite"),
        (BANNER + "1 1 1\n1 1 nan\n", "NaN"),
        (BANNER + "2 2 4\n1 1 1\n2 2 1\n1 2 -1\n2 1 -1\n", "singular"),
    ],
)
def test_unusable_file(tmp_path, content, reason):
    path = tmp_path / "matrix.mtx"
    if content is not None:
        path.write_text(content)
    assert_one_line(run_python(SOLVER, path, check=False), reason)


def test_no_gpu():
    assert_one_line(run_python(SOLVER, check=False, env={"CUDA_VISIBLE_DEVICES": ""}), "no GPU")


def test_no_convergence():
    assert_one_line(run_python(SOLVER, "--max-iterations=3", check=False), "did not converge")


@pytest.mark.recording
def test_demo_says_that_nothing_was_computed():
    shown = run_python(ROOT / "tools/demo.py", driver=None, env={"CUDA_VISIBLE_DEVICES": ""}).stdout
    assert all(
        part in shown for part in ("cuLaunchCooperativeKernel", "solve", "Nothing was computed")
    )
