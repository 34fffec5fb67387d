"""Chooses the driver for this process. Import it before PyCUDA.

TEST_DRIVER is "real", "recording" (the default), or a CUDA version for that one to pose as.
"""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

import recording_driver

ROOT = Path(__file__).resolve().parent.parent
DRIVER = os.environ.get("TEST_DRIVER", "recording")
ON_GPU = DRIVER == "real"


def _version(driver):
    return recording_driver.NEWEST if driver == "recording" else driver


recorder = None if ON_GPU else recording_driver.RecordingDriver(_version(DRIVER))


def run_python(*arguments, driver=DRIVER, env=None, check=True, launcher=()):
    """`driver` may also be None, to load whatever the machine has."""
    environment = {**os.environ, **(env or {}), "TEST_DRIVER": driver or "real"}
    paths = {"PYTHONPATH": f"{ROOT / 'test'}:{ROOT / 'tools'}"}
    if driver not in ("real", None):
        paths["LD_LIBRARY_PATH"] = recording_driver.library_path(_version(driver)).parent
    for name, path in paths.items():
        environment[name] = ":".join(filter(None, [str(path), environment.get(name)]))
    command = [*launcher, sys.executable, *map(str, arguments)]
    result = subprocess.run(
        command, env=environment, capture_output=True, text=True, timeout=600, check=False
    )
    if check:
        assert result.returncode == 0, result.stdout + result.stderr
    return result


def run_script(source, **options):
    """Runs `source` in a process of its own."""
    return run_python("-c", "import harness\n" + textwrap.dedent(source), **options)
