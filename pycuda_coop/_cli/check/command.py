"""The command line."""

from __future__ import annotations

import argparse
import atexit
import os
import subprocess
import sys

from ... import _native
from . import program
from .findings import Findings

_NAME = "python -m pycuda_coop check"
_LONGEST_TIMEOUT = 10**6


def _seconds(text: str) -> float:
    if not 0 < (seconds := float(text)) <= _LONGEST_TIMEOUT:
        raise argparse.ArgumentTypeError(f"must be above 0, and at most {_LONGEST_TIMEOUT}")
    return seconds


def _parse(arguments: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        _NAME,
        usage="%(prog)s [--timeout SECONDS] [--no-sync] (script | -m module) [arguments]",
        description="Run a PyCUDA program, and report the mistakes in its kernel launches.",
        epilog="The exit status is 1 if there was a mistake, and else the program's. It is "
        "2 if the script or a GPU is missing, or if no launch was checked.",
    )
    parser.add_argument(
        "--timeout",
        type=_seconds,
        default=5.0,
        metavar="SECONDS",
        help="how long a launch may run, or a block may wait in grid.sync() (default: 5)",
    )
    parser.add_argument(
        "--no-sync",
        action="store_true",
        help="do not wait after each launch, for a program whose kernels must overlap",
    )
    parser.add_argument("-m", dest="is_module", action="store_true", help="run a module")
    parser.add_argument("program", nargs=argparse.REMAINDER, help="and the program's arguments")
    options = parser.parse_args(arguments)
    if not options.program:
        parser.error("name a script, or -m and a module")
    return options


def _has_gpu() -> bool:
    """In another process: the program may yet fork, or set CUDA_VISIBLE_DEVICES."""
    probe = "import pycuda_coop; raise SystemExit(not pycuda_coop.is_available())"
    return subprocess.run([sys.executable, "-c", probe], capture_output=True).returncode == 0


def main(arguments: list[str]) -> int:
    options = _parse(arguments)
    find = program.find_module if options.is_module else program.find_script
    try:
        run = find(options.program[0], options.program[1:])
    except LookupError as error:
        print(f"{_NAME}: {error}", file=sys.stderr)
        return 2
    if not _has_gpu():
        print(f"{_NAME}: no usable GPU. `python -m pycuda_coop` says why.", file=sys.stderr)
        return 2

    from .launches import Checker  # Not at the top: with no driver, this fails.

    findings, process, status = Findings(), os.getpid(), 1
    own_status = status
    checker = Checker(findings, options.timeout, waits=not options.no_sync)

    @atexit.register  # Before any of the program's, so it runs after them and after its threads.
    def finish() -> None:
        if os.getpid() != process:
            return
        checker.finish()
        findings.summarize()
        if findings.exit_status(own_status) != status:
            _native.set_exit_status(findings.exit_status(own_status))

    checker.install()
    own_status = program.exit_status_of(run)
    if os.getpid() != process:
        return own_status  # The program has forked.
    checker.finish()
    status = findings.exit_status(own_status)
    return status
