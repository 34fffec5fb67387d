"""What the conjugate gradient example does with its input. gpu/test_solver.py has its results."""

import sys

import conjugate_gradient
import numpy as np
import pytest
import scipy.sparse
from conjugate_gradient import Solver, poisson_matrix
from harness import ROOT, run_python

SOLVER = ROOT / "examples/conjugate_gradient.py"
BANNER = "%%MatrixMarket matrix coordinate real general\n"


@pytest.fixture
def refusal(monkeypatch, tmp_path):
    """Runs the example in tmp_path, and returns the one line that it exits with."""

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", [str(SOLVER), *arguments])
        with pytest.raises(SystemExit) as exit_info:
            conjugate_gradient.read_problem(conjugate_gradient.parse_options())
        (line,) = exit_info.value.code.splitlines()
        return line

    monkeypatch.chdir(tmp_path)
    return run


def assert_one_line(result, reason):
    assert result.returncode != 0
    (line,) = result.stderr.splitlines()
    assert reason in line


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (None, "No such file"),
        ("1,2\n3,4\n", "line 1 should be"),
        (BANNER + "2 2 2\n1 1 1\n", "Truncated"),
        (BANNER + "2 3 1\n1 1 1\n", "2 x 3"),
        (BANNER + "0 0 0\n", "0 x 0"),
        (BANNER + "2 2 3\n1 1 2\n2 2 2\n1 2 1\n", "not symmetric"),
        (BANNER + "2 2 2\n1 1 1\n2 2 -1\n", "not positive definite"),
        (BANNER + f"{10**12} {10**12} 1\n1 1 1\n", "not positive definite"),
        (BANNER + "1 1 1\n1 1 nan\n", "line 3"),
        (BANNER + "1 1 1\n1 1 1e999\n", "infinite"),
        (BANNER.replace("real", "integer") + f"1 1 1\n1 1 {2**64 + 1}\n", "out of range"),
        (BANNER + "2 2 4\n1 1 1\n2 2 1\n1 2 -1\n2 1 -1\n", "singular"),
    ],
)
def test_unusable_matrix(refusal, tmp_path, content, reason):
    if content is not None:
        (tmp_path / "a.mtx").write_text(content)
    line = refusal("a.mtx")
    assert line.startswith("a.mtx: ")
    assert reason in line


@pytest.mark.parametrize(
    ("b", "reason"),
    [
        (np.ones(5), "(5,), and the matrix has 4 rows"),
        (np.ones((1, 4)), "(1, 4), and the matrix has 4 rows"),
        (np.ones((4, 0)), "(4, 0)"),
        (np.ones(()), "()"),
        (np.ones(4, complex), "must be real"),
        (np.full(4, np.nan), "NaN"),
        (np.full(4, None), "Object arrays"),
    ],
)
def test_unusable_right_hand_side(refusal, b, reason):
    np.save("b.npy", b)
    line = refusal("--side=2", "--rhs=b.npy")
    assert line.startswith("b.npy: ")
    assert reason in line


@pytest.mark.parametrize(
    ("output", "reason"), [("b.npy", "overwritten"), ("no/x.npy", "no file"), (".", "no file")]
)
def test_unusable_output(refusal, output, reason):
    np.save("b.npy", np.ones(4))
    assert reason in refusal("--side=2", "--rhs=b.npy", f"--output={output}")


def test_a_large_entry_hides_no_asymmetry():
    with pytest.raises(ValueError, match="not symmetric"):
        Solver(scipy.sparse.csr_array([[1e30, 0, 0], [0, 2, 1], [0, 0, 2]]))


@pytest.mark.parametrize("kind", [scipy.sparse.csr_matrix, scipy.sparse.csr_array])
@pytest.mark.parametrize("layout", ["bsr", "coo", "csc", "csr", "dia", "dok", "lil"])
def test_every_sparse_format(kind, layout):
    matrix = kind(poisson_matrix(3))
    checked = conjugate_gradient.checked_matrix(matrix.astype(np.int8).asformat(layout))
    np.testing.assert_array_equal(checked.toarray(), matrix.toarray())
    matrix.data[1] = np.nan
    with pytest.raises(ValueError, match="NaN"):
        conjugate_gradient.checked_matrix(matrix.asformat(layout))


@pytest.mark.parametrize("b", [np.ones(3), np.ones((4, 1)), 1.0])
def test_a_right_hand_side_is_never_broadcast(b):
    with pytest.raises(ValueError, match=r"not \(4,\)"):
        Solver(poisson_matrix(2)).solve(b)


def test_another_right_hand_side_takes_one_launch(recorder):
    solver = Solver(poisson_matrix(4).astype(np.float32))
    assert solver.constants[2].dtype == np.float64
    for b in np.eye(16)[:3]:
        solver.solve(b)
        assert "solve" in recorder.take_launch().kernel


def test_no_gpu():
    assert_one_line(run_python(SOLVER, check=False, env={"CUDA_VISIBLE_DEVICES": ""}), "no GPU")


def test_no_convergence_leaves_the_output_alone(tmp_path):
    output = tmp_path / "x.txt"
    output.write_text("kept")
    result = run_python(SOLVER, "--max-iterations=3", "--output", output, check=False)
    assert_one_line(result, "did not converge")
    assert output.read_text() == "kept"


@pytest.mark.recording
def test_demo_says_that_nothing_was_computed():
    shown = run_python(ROOT / "tools/demo.py", driver=None, env={"CUDA_VISIBLE_DEVICES": ""}).stdout
    assert all(
        part in shown for part in ("cuLaunchCooperativeKernel", "solve", "Nothing was computed")
    )
