"""Runs the tests on the recording driver, and again on a GPU if there is one."""

from __future__ import annotations

import importlib.util
import os
import subprocess
import sys

from common import ROOT, has_gpu

NOTHING_SELECTED = 5


def run_pytest(driver: str, arguments: list[str]) -> int:
    print(f"Testing on the {driver} driver.", flush=True)
    workers = min(16, len(os.sched_getaffinity(0)))
    parallel = ["-n", str(workers)] if importlib.util.find_spec("xdist") else []
    command = [sys.executable, "-m", "pytest", "-q", *parallel, *arguments]
    return subprocess.call(command, cwd=ROOT, env={**os.environ, "TEST_DRIVER": driver})


def main() -> int:
    arguments = [word for word in sys.argv[1:] if word != "--require-gpu"]
    drivers = ["recording", "real"] if has_gpu() else ["recording"]
    if "--require-gpu" in sys.argv and "real" not in drivers:
        sys.exit(
            "REQUIRE_GPU is set, and there is no GPU: `.venv/bin/python -m pycuda_coop` says why."
        )
    statuses = {run_pytest(driver, arguments) for driver in drivers}
    if "real" not in drivers:
        print("There is no GPU, so nothing that a kernel computes was tested.")
    return 0 if statuses - {NOTHING_SELECTED} == {0} else 1


if __name__ == "__main__":
    sys.exit(main())
