"""Runs the tests on the recording driver, under AddressSanitizer and UBSan."""

from __future__ import annotations

import os
import shutil
import sys
from pathlib import Path

from bootstrap import build_environment
from common import BUILD, ROOT, output, run

FLAGS = "-fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer"
# vptr: PyCUDA's holders derive from its own copy of Boost's class, which has another name.
COMPILE_FLAGS = f"{FLAGS} -fno-sanitize=vptr -D_GLIBCXX_ASSERTIONS -UNDEBUG -O1 -g"


def main() -> None:
    # In a copy of the tree, so that this extension is never imported by accident.
    tree = BUILD / "sanitize"
    shutil.rmtree(tree, ignore_errors=True)
    skipped = shutil.ignore_patterns(".*", "build", "wheelhouse", "*.so", "__pycache__")
    shutil.copytree(ROOT, tree, ignore=skipped)
    flags = {"CFLAGS": COMPILE_FLAGS, "CXXFLAGS": COMPILE_FLAGS, "LDFLAGS": FLAGS}
    environment = build_environment(Path(sys.executable)) | flags
    run(sys.executable, "setup.py", "--quiet", "build_ext", "--inplace", env=environment, cwd=tree)

    # nvcc must not run under the sanitizer.
    wrapper = tree / "bin/nvcc"
    wrapper.parent.mkdir()
    wrapper.write_text(f'#!/bin/sh\nunset LD_PRELOAD\nexec "{shutil.which("nvcc")}" "$@"\n')
    wrapper.chmod(0o755)

    # libstdc++ too, or the sanitizer finds no __cxa_throw to wrap.
    preloaded = [output("g++", f"-print-file-name={name}.so") for name in ("libasan", "libstdc++")]
    environment = {
        "LD_PRELOAD": ":".join(preloaded),
        "ASAN_OPTIONS": "detect_leaks=0",  # CPython keeps much at exit. test_leaks.py counts ours.
        "UBSAN_OPTIONS": "print_stacktrace=1",
        "PYTHONMALLOC": "malloc",
        "PYTHONPATH": str(tree),
        "PATH": f"{wrapper.parent}:{os.environ['PATH']}",
        "TEST_DRIVER": "recording",
    }
    is_sanitized = (
        "import pycuda_coop._native as n; assert b'__asan_init' in open(n.__file__, 'rb').read()"
    )
    run(sys.executable, "-c", is_sanitized, env=environment, cwd=tree)
    run(
        sys.executable, "-m", "pytest", "-q", "-n", "auto", *sys.argv[1:], env=environment, cwd=tree
    )


if __name__ == "__main__":
    main()
