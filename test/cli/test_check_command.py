"""check runs a program as Python would."""

import zipfile

import pytest
from checked import assert_nothing_was_checked, assert_silent, check, run_check
from harness import ON_GPU, run_python

DESCRIBE = """
import atexit, sys, neighbour
atexit.register(lambda: print(sys.modules["__main__"] is main))
main = sys.modules["__main__"]
print(sys.argv, sys.path[0], __name__, __file__, vars(main) is globals(), neighbour.__file__)
print(sorted(name for name in globals() if name != "__annotations__"))
"""
MISTAKE = """
def mistake():
    k = SourceModule("__global__ void k(float a) {}").get_function("k")
    k(np.int32(3), block=(1, 1, 1))
"""


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "neighbour.py").touch()
    for name in ("script.py", "__main__.py"):
        (tmp_path / name).write_text(DESCRIBE)
    with zipfile.ZipFile(tmp_path / "program.zip", "w") as archive:
        for name in ("neighbour.py", "__main__.py"):
            archive.write(tmp_path / name, name)
    return tmp_path


@pytest.mark.parametrize("program", ["{}/script.py", "{}", "{}/program.zip", "-m script"])
def test_same_as_python(folder, program):
    arguments = [*program.format(folder).split(), "--timeout", "-m", "--", "x y", "-h"]
    path = {"env": {"PYTHONPATH": str(folder)}} if "-m" in program.split() else {}
    result = run_check("--timeout", "1", *arguments, **path)
    assert_nothing_was_checked(result)
    assert result.stdout == run_python(*arguments, **path).stdout


@pytest.mark.parametrize(
    "source", ["raise SystemExit(7)", "raise SystemExit('why')", "raise SystemExit", "1 / 0", "def"]
)
def test_same_end_as_python(tmp_path, source):
    (path := tmp_path / "script.py").write_text(source)
    result, alone = run_check(path), run_python(path, check=False)
    assert result.status == (alone.returncode or 2)
    assert result.summary.startswith("nothing was checked")
    assert result.stderr.startswith(alone.stderr)


@pytest.mark.parametrize(
    "end",
    [
        "mistake(); raise SystemExit(0)",
        "mistake(); raise SystemExit(7)",
        "import atexit; atexit.register(mistake)",
    ],
)
def test_a_mistake_decides_the_status(tmp_path, end):
    output = "file = open(__file__ + '.out', 'w'); file.write('kept'); print('kept')"
    result = check(tmp_path, output, MISTAKE, end)
    assert (result.status, result.stdout) == (1, "kept\n")
    assert (tmp_path / "program.py.out").read_text() == "kept"
    assert result.summary == "1 mistake found, 1 launch checked."


RIGHT = 'SourceModule("__global__ void k() {}").get_function("k")(block=(1, 1, 1))'


def test_launches_only_in_another_process(tmp_path):
    program = f"""
    import subprocess, sys
    if sys.argv[1:]:
        {RIGHT}
    else:
        subprocess.run([sys.executable, __file__, "child"], check=True)
    """
    assert_nothing_was_checked(check(tmp_path, program))


def test_launch_in_an_exit_handler(tmp_path):
    assert_silent(check(tmp_path, f"import atexit; atexit.register(lambda: {RIGHT})"))


def test_under_pytest(tmp_path):
    check(tmp_path, MISTAKE, "def test_it(): mistake()")
    no_plugins = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}  # They may warn, as pytest-benchmark does.
    result = run_check("-m", "pytest", "-q", "-W", "error", tmp_path / "program.py", env=no_plugins)
    assert "1 passed" in result.stdout
    assert (result.status, len(result.findings)) == (1, 1)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["missing.py"], "cannot open missing.py: No such file or directory"),
        (["-m", "no_such_module"], "No module named no_such_module"),
        (["-m", "json.no_such_module"], "No module named json.no_such_module"),
        (["-m", ".relative"], "No module named .relative"),
        (["doc"], "doc has no __main__.py"),
    ],
)
def test_missing_program(arguments, message):
    result = run_check(*arguments)
    assert (result.status, result.stderr) == (2, f"python -m pycuda_coop check: {message}\n")


@pytest.mark.parametrize("arguments", [[], ["-m"], ["--timeout", "0", "x"], ["--timeout=nan", "x"]])
def test_wrong_options(arguments):
    result = run_check(*arguments)
    assert (result.status, result.stderr[:6]) == (2, "usage:")


def test_no_gpu(folder):
    machines = [{"env": {"CUDA_VISIBLE_DEVICES": ""}}]
    machines += [] if ON_GPU else [{"driver": None, "env": {"CUDA_VISIBLE_DEVICES": ""}}]
    for machine in machines:
        result = run_check(folder / "script.py", **machine)
        assert (result.status, result.stdout) == (2, "")
        assert (result.stderr.count("\n"), "no usable GPU" in result.stderr) == (1, True)
