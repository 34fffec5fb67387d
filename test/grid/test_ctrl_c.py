"""Ctrl-C outside wait(). A call that keeps the GIL and ignores signals stands in for a free."""

import pytest
from harness import run_script

pytestmark = pytest.mark.recording

SCRIPT = """
import asyncio, ctypes, os, signal, subprocess, threading, time
from signal import signal as set_handler
import pycuda.autoinit, pycuda_coop
from kernels import in_another_thread
from recorded_grids import hold, is_stopping, launched
libc = ctypes.PyDLL(None)

def block():
    thread = ctypes.c_ulong()
    libc.pthread_create(ctypes.byref(thread), None, libc.usleep, ctypes.c_long(1_500_000))
    libc.pthread_join(thread, None)

with harness.recorder.recording(), hold(harness.recorder, None):
    {before}
    theirs = in_another_thread(lambda: launched(harness.recorder))
    ours = launched(harness.recorder)
    {after}
    subprocess.Popen(["sh", "-c", f"sleep 0.1; kill -INT {{os.getpid()}}"])
    try:
        {interrupted}
        time.sleep(0.01)
    except KeyboardInterrupt:
        print("interrupted", end=" ")
        block()
    assert not is_stopping(theirs)
    print("stopped" if is_stopping(ours) else "runs on")
pycuda_coop.wait()
"""
OWN_HANDLER = "set_handler(signal.SIGINT, lambda *_: print('own', end=' '))"
NEXT_CELL = "set_handler(2, signal.SIG_IGN), set_handler(2, signal.default_int_handler)"


def outcome(interrupted="block()", before="", after=""):
    result = run_script(SCRIPT.format(interrupted=interrupted, before=before, after=after))
    assert ("results are incomplete" in result.stderr) == ("stopped" in result.stdout)
    return result.stdout.strip()


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("", ""),
        ("", NEXT_CELL),
        (OWN_HANDLER, NEXT_CELL),
        ("", "asyncio.run(asyncio.sleep(0))"),
        ("", "set_handler(2, set_handler(2, signal.SIG_IGN))"),
    ],
)
def test_blocked_main_thread(before, after):
    assert outcome(before=before, after=after) == "interrupted stopped"


@pytest.mark.parametrize("interrupted", ["time.sleep(9)", "for _ in range(10**9): pass"])
def test_python_takes_the_signal_by_itself(interrupted):
    assert outcome(interrupted) == "interrupted runs on"


@pytest.mark.parametrize("when", ["before", "after"])
def test_handler_of_the_programs(when):
    assert outcome(**{when: OWN_HANDLER}) == "own runs on"


@pytest.mark.parametrize("when", ["before", "after"])
def test_c_handler_of_a_library(when):
    assert outcome(**{when: "libc.signal(2, libc.getpid)"}) == "runs on"


def test_programs_see_pythons_own_handler():
    run_script(
        """
        import _signal, signal, pycuda.autoinit, pycuda_coop
        from recorded_grids import kernel
        own = _signal.signal, _signal.getsignal
        kernel()(block=32, grid=4)
        assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
        assert own[1](signal.SIGINT) is not signal.default_int_handler
        pycuda_coop.uninstall()
        assert (_signal.signal, _signal.getsignal) == own
        assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
        """
    )
