"""Makes .venv ready for the demo and the tests, or fills wheelhouse/.

    bootstrap.py venv [GROUP...]    also installs requirements/GROUP.txt
    bootstrap.py wheelhouse

Each step notes what it was made from, and is skipped until that changes.
"""

from __future__ import annotations

import hashlib
import importlib.util
import re
import shutil
import sys
import venv
from collections.abc import Callable, Iterable
from pathlib import Path

from common import BUILD, ROOT, WHEELHOUSE, output, pip, site_packages, wheel_tag
from pycuda_wheel import CURAND_LIBRARY, CURAND_PACKAGE, ensure_nvcc, pycuda_wheel

VENV = ROOT / ".venv"
BUILD_REQUIREMENTS = BUILD / "requirements"
REQUIREMENTS = ROOT / "tools/requirements"
HOST_PYTHON = Path(sys.executable)
# What a machine with no network must bring itself.
HOST_PACKAGES = ("numpy", "scipy", "pytest", "hypothesis", "pip")
NATIVE_SOURCES = [
    ROOT / "setup.py",
    ROOT / "pyproject.toml",
    *sorted(ROOT.glob("src/**/*.?pp")),
    *sorted(ROOT.glob("pycuda_coop/include/**/*.h")),
]
ALL_SOURCES = [
    *NATIVE_SOURCES,
    *sorted(ROOT.glob("pycuda_coop/**/*.py")),
    *sorted(ROOT.glob("pycuda_coop/include/**/*.*h")),
]


def digest(files: Iterable[Path]) -> str:
    return hashlib.sha256(b"".join(path.read_bytes() for path in files)).hexdigest()


def once(stamp: Path, inputs: str, step: Callable[[], object]) -> None:
    if not stamp.exists() or stamp.read_text() != inputs:
        step()
        stamp.write_text(inputs)


def make_venv(folder: Path, *, offline: bool, contents: str = "") -> Path:
    python = folder / "bin/python"

    def create() -> None:
        has_ensurepip = importlib.util.find_spec("ensurepip") is not None
        if not offline and not has_ensurepip:
            sys.exit("This Python cannot make a venv with pip. On Debian: apt install python3-venv")
        venv.create(folder, clear=True, symlinks=True, with_pip=not offline)
        if offline:
            # Not system_site_packages, which misses the host's packages if it is a venv itself.
            shared = [entry for entry in sys.path if entry.endswith("-packages")]
            lines = "".join(f"import site; site.addsitedir({entry!r})\n" for entry in shared)
            (site_packages(python) / "host.pth").write_text(lines)

    once(
        folder / "made-from",
        f"{sys.base_prefix} {sys.version} {offline} {folder} {contents}",
        create,
    )
    return python


def hosts_curand() -> Path | None:
    """It is too large for the wheelhouse."""
    found = (Path(entry, CURAND_LIBRARY) for entry in sys.path)
    return next(filter(Path.exists, found), None)


def can_work_offline() -> bool:
    if not any(WHEELHOUSE.glob(f"pycuda_coop-*-{wheel_tag(HOST_PYTHON)}-*.whl")):
        return False
    missing = [name for name in HOST_PACKAGES if importlib.util.find_spec(name) is None]
    missing += [] if shutil.which("nvcc") else ["nvcc"]
    missing += [] if hosts_curand() else [CURAND_PACKAGE]
    sources = WHEELHOUSE / "sources.sha256"
    if missing:
        print(f"Not using wheelhouse/: this machine lacks {', '.join(missing)}.")
    elif not sources.exists() or sources.read_text() != digest(ALL_SOURCES):
        print("Not using wheelhouse/: the sources have changed since `make wheelhouse`.")
    else:
        return True
    return False


def set_up_offline() -> None:
    wheels = sorted(WHEELHOUSE.glob("*.whl"))
    python = make_venv(VENV, offline=True, contents=digest(wheels))
    options = ("--no-index", "--no-deps", "--ignore-installed")

    def install() -> None:
        pip(python, "install", *options, *wheels)
        link = site_packages(python) / CURAND_LIBRARY
        link.parent.mkdir(parents=True)
        link.symlink_to(hosts_curand() or "")

    once(VENV / "wheels", "installed", install)


def listed(key: str) -> list[str]:
    """A list in pyproject.toml. Python 3.10 has no tomllib."""
    line = re.search(rf"^{key} = \[(.*)\]", (ROOT / "pyproject.toml").read_text(), re.MULTILINE)
    return re.findall(r'"([^"]+)"', line[1] if line else "")


def build_environment(python: Path) -> dict[str, str]:
    """Kept outside the venv, since our cuda.h is newer than the one that nvcc needs."""
    packages = listed("requires")
    folder = BUILD_REQUIREMENTS / wheel_tag(python)
    options = ("--no-deps", "--upgrade", "--target", folder)
    once(folder / "made-from", str(packages), lambda: pip(python, "install", *options, *packages))
    return {"PYTHONPATH": str(folder)}


def native_includes(python: Path) -> list[Path]:
    folder = Path(build_environment(python)["PYTHONPATH"])
    return [folder / package / "include" for package in ("cmeel.prefix", "nvidia/cu13", "tvm_ffi")]


def set_up_online(groups: list[str]) -> None:
    python = make_venv(VENV, offline=False)
    for group in ("test", *groups):
        listing = REQUIREMENTS / f"{group}.txt"
        once(VENV / group, digest([listing]), lambda f=listing: pip(python, "install", "-r", f))
    ensure_nvcc(python)
    needed = [*listed("dependencies")[1:], CURAND_PACKAGE]  # The first is PyCUDA.

    def install_pycuda() -> None:
        pip(python, "install", "--force-reinstall", "--no-deps", pycuda_wheel(python))
        pip(python, "install", pycuda_wheel(python), *needed)

    once(VENV / "pycuda", str(needed), install_pycuda)
    environment = build_environment(python)

    def install_editable() -> None:
        print("Building pycuda_coop.", flush=True)
        pip(python, "install", "--no-build-isolation", "--no-deps", "-e", ROOT, env=environment)

    if not any(ROOT.glob(f"pycuda_coop/_native.cpython-{wheel_tag(python)[2:]}-*.so")):
        (VENV / "extension").unlink(missing_ok=True)
    once(VENV / "extension", digest(NATIVE_SOURCES), install_editable)


def build_wheel(python: Path, destination: Path) -> None:
    for leftover in BUILD.glob("lib.*"):  # setuptools would pack files that have since gone.
        shutil.rmtree(leftover)
    options = ("--no-build-isolation", "--no-deps", "--wheel-dir", destination)
    pip(python, "wheel", *options, ROOT, env=build_environment(python))


def fill_wheelhouse() -> None:
    python = make_venv(BUILD / f"venv-{wheel_tag(HOST_PYTHON)}", offline=False)
    shutil.rmtree(WHEELHOUSE, ignore_errors=True)
    needed = [name for name in listed("dependencies")[1:] if name not in HOST_PACKAGES]
    pip(python, "wheel", "--wheel-dir", WHEELHOUSE, pycuda_wheel(python), *needed)
    build_wheel(python, WHEELHOUSE)
    (WHEELHOUSE / "sources.sha256").write_text(digest(ALL_SOURCES))
    print(output("du", "-sh", WHEELHOUSE))


if __name__ == "__main__":
    if sys.version_info < (3, 10):  # noqa: UP036
        sys.exit("pycuda_coop needs Python 3.10 or later: try `make PYTHON=python3.12`.")
    if sys.argv[1:] == ["wheelhouse"]:
        fill_wheelhouse()
    elif sys.argv[1:] == ["venv"] and can_work_offline():
        set_up_offline()
    elif sys.argv[1:2] == ["venv"]:
        set_up_online(sys.argv[2:])
    else:
        sys.exit(__doc__)
