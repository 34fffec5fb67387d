"""Installs the package outside the checkout in each supported way, and tests each installation.

    install_matrix.py [VERSION...]    such as 3.12; the default is all that are supported

The wheels and the sdist are those of `make wheels`. The git rows install the last commit.
"""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

from common import (
    BUILD,
    DIST,
    PYCUDA_VERSION,
    PYTHON_VERSIONS,
    ROOT,
    conda_environment,
    conda_python,
    output,
    pip,
    run,
    site_packages,
    wheel_tag,
)
from pycuda_wheel import CURAND_PACKAGE, ensure_nvcc, pycuda_wheel

OLDEST_PYCUDA = "2024.1"
TESTS = (
    "arguments",
    "attributes",
    "call_forms",
    "conversion",
    "graphs",
    "install",
    "occupancy",
    "workspace",
)
SHIPPED = (
    "py.typed",
    "_native.pyi",
    "include/pycuda_coop.cuh",
    "../pycuda_coop-*/licenses/LICENSE.boost",
)


def source_for(python: Path, way: str) -> str | Path:
    if way == "git":
        return f"git+{ROOT.as_uri()}"
    pattern = "*.tar.gz" if way == "sdist" else f"*-{wheel_tag(python)}-*.whl"
    return next(DIST.glob(pattern), None) or sys.exit(
        f"dist/{pattern} is missing: run `make wheels`"
    )


def install_and_test(python: Path, way: str, scratch: Path) -> str:
    """Returns the version of PyCUDA that it ran beside."""
    pip(python, "uninstall", "--yes", "pycuda_coop")
    pip(python, "install", source_for(python, way))

    tests = scratch / "tests"
    where = "import pycuda_coop; print(pycuda_coop.__path__[0])"
    package = Path(subprocess.check_output([python, "-c", where], cwd=tests, text=True).strip())
    if package.parent != site_packages(python):
        sys.exit(f"{package} was imported in place of the installation")
    if missing := [name for name in SHIPPED if not any(package.glob(name))]:
        sys.exit(f"{package} lacks {', '.join(missing)}")
    path = {"PATH": f"{os.environ['PATH']}:{ensure_nvcc(python).parent}"}
    run(
        python,
        "-m",
        "pytest",
        "-q",
        *(next(tests.glob(f"test/**/test_{name}.py")) for name in TESTS),
        env=path,
        cwd=tests,
    )
    return output(python, "-c", "import pycuda; print(pycuda.VERSION_TEXT)")


def make_venv(version: str, pycuda: str, folder: Path) -> Path:
    run(conda_python(version), "-m", "venv", folder)
    python = folder / "bin/python"
    numpy = "numpy<2" if pycuda == OLDEST_PYCUDA else "numpy"  # It builds against NumPy 1.
    pip(
        python,
        "install",
        "pytest",
        "ml_dtypes",
        numpy,
        CURAND_PACKAGE,
        pycuda_wheel(python, pycuda),
    )
    return python


def make_conda(_: Path) -> Path:
    return (
        conda_environment("pycuda", "python=3.12", "pycuda", "pytest", "ml_dtypes", "pip")
        / "bin/python"
    )


def main() -> int:
    rows: list[tuple[str, Callable[[Path], Path], tuple[str, ...]]] = []
    for version in sys.argv[1:] or PYTHON_VERSIONS:
        label = f"Python {version}, PyPI"
        if version == "3.12":
            rows.append((f"Python {version}, conda-forge", make_conda, ("wheel",)))
        if int(version.split(".")[1]) < 13:  # The oldest PyCUDA does not compile for later ones.
            rows.append((label, partial(make_venv, version, OLDEST_PYCUDA), ("wheel",)))
        rows.append((label, partial(make_venv, version, PYCUDA_VERSION), ("wheel", "sdist", "git")))

    results = []
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        for folder in ("test", "tools", "doc"):
            shutil.copytree(ROOT / folder, scratch / "tests" / folder)
        shutil.copy(ROOT / "pyproject.toml", scratch / "tests")

        for number, (label, make_environment, ways) in enumerate(rows):
            try:
                python = make_environment(scratch / f"environment{number}")
                for way in ways:
                    results.append(
                        f"passed  {label}, PyCUDA {install_and_test(python, way, scratch)}, {way}"
                    )
            except (SystemExit, OSError, subprocess.CalledProcessError) as error:
                results.append(f"FAILED  {label}: {error}")
            print(results[-1], flush=True)
    (BUILD / "install-matrix.txt").write_text("\n".join(results) + "\n")
    print("", *results, sep="\n")
    return any(line.startswith("FAILED") for line in results)


if __name__ == "__main__":
    sys.exit(main())
