"""Runs the headers' tests and the examples under compute-sanitizer's memcheck and racecheck.

Arguments, if any, choose the programs by name.
"""

from __future__ import annotations

import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

from common import ROOT

PROGRAMS = {
    "header": ["-m", "pytest", "-q", "test/gpu/test_header.py"],
    "grid": ["-m", "pytest", "-q", "test/gpu/test_grid.py"],
    "batches": ["-m", "pytest", "-q", "test/gpu/test_batches.py"],
    **{
        path.stem: [str(path)]
        for path in sorted(ROOT.glob("examples/*.py"))
        if "import pycuda_coop" in path.read_text()
    },
}
# Beside another process, the tool ends these with an illegal access, as it does in plain C.
WITH_WHILE_NODES = ("loop_to_kernel",)


def arguments_for(tool: str, name: str) -> list[str]:
    """Less work, since barriers over a full grid are very slow under these tools."""
    if name == "header":
        slow = " and not max and not same_bits and not two_streams" if tool == "racecheck" else ""
        return ["-k", f"not stops_the_kernel{slow}"]  # Those fail an assertion on purpose.
    return {
        "grid": ["-k", "not long_run" + " and not max and not full_grid" * (tool == "racecheck")],
        "batches": ["-k", "small_shapes or small_batch"],
        "parameter_sweep": ["3", "12"],
        "conjugate_gradient": ["--side=40"],
        "heat_stencil": ["--steps=4"],
        "k_means": ["48"],
        "shallow_water": ["0.0002"],
    }.get(name, [])


def check(tool: str, name: str) -> bool:
    # MPI and the other libraries probe the driver with calls that are meant to fail.
    options = ["--tool", tool, "--error-exitcode", "1", "--report-api-errors", "no"]
    start = time.monotonic()
    result = subprocess.run(
        [
            "compute-sanitizer",
            *options,
            sys.executable,
            *PROGRAMS[name],
            *arguments_for(tool, name),
        ],
        cwd=ROOT,
        env={**os.environ, "TEST_DRIVER": "real"},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        check=False,
    )
    shown = result.stdout[-2000:] if result.returncode else result.stdout.splitlines()[-1]
    print(f"{tool:10}{name:22}{time.monotonic() - start:4.0f} s  {shown}", flush=True)
    return result.returncode == 0


if __name__ == "__main__":
    jobs = [(tool, name) for name in sys.argv[1:] or PROGRAMS for tool in ("memcheck", "racecheck")]
    alone = [job for job in jobs if job[1] in WITH_WHILE_NODES]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        results = list(pool.map(lambda job: check(*job), [job for job in jobs if job not in alone]))
    results += [check(*job) for job in alone]
    sys.exit(0 if all(results) else 1)
