"""Runs small programs under `python -m pycuda_coop check`."""

import textwrap
from types import SimpleNamespace

from harness import run_python

PREFIX = "pycuda_coop check: "
# It does not import pycuda_coop.
OPENING = """\
import numpy as np, pycuda.autoinit, pycuda.driver as drv
from pycuda import gpuarray
from pycuda.compiler import SourceModule
"""


def run_check(*arguments, **options):
    result = run_python("-m", "pycuda_coop", "check", *arguments, check=False, **options)
    lines = result.stderr.splitlines()
    ours = [line.removeprefix(PREFIX) for line in lines if line.startswith(PREFIX)]
    return SimpleNamespace(
        status=result.returncode,
        stdout=result.stdout,
        stderr=result.stderr,
        notes=[line for line in ours if line.startswith("note: ")],
        findings=[line for line in ours[:-1] if not line.startswith("note: ")],
        summary=ours[-1] if ours else None,
    )


def check(folder, *parts, options=(), **keywords):
    """The result's `here` is the start of a finding at the line that ends in `# here`."""
    text, path = OPENING + "\n".join(map(textwrap.dedent, parts)), folder / "program.py"
    path.write_text(text)
    result = run_check(*options, path, **keywords)
    numbers = [n for n, line in enumerate(text.splitlines(), 1) if line.endswith("# here")]
    result.here = f"{path}:{numbers[0]}: " if numbers else None
    return result


def assert_silent(result):
    assert (result.status, result.stderr) == (0, f"{PREFIX}{result.summary}\n"), result.stderr
    assert result.summary.startswith("0 mistakes found")


def assert_nothing_was_checked(result):
    assert (result.status, result.stderr) == (2, f"{PREFIX}{result.summary}\n"), result.stderr
    assert result.summary.startswith("nothing was checked")


def the_finding(result):
    assert (result.status, len(result.findings)) == (1, 1), result.stderr
    assert result.findings[0].startswith(result.here), result.stderr
    return result.findings[0].removeprefix(result.here)
