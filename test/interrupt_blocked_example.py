"""Runs an example with its wait() taken out, and sends it SIGINT at a random instant each time.

In both examples the second launch is the long one. Half of the instants count from that launch,
when Python blocks in get(), and half from the start of the script.
"""

import os
import random
import runpy
import subprocess
import sys
import time

import pycuda.autoinit
from grid_kernels import check_next_launch

import pycuda_coop

LATEST = 0.3  # In seconds after the long launch.

sys.argv.pop(0)
sys.path.insert(0, os.path.dirname(sys.argv[0]))
real_wait, launches, signals = pycuda_coop.wait, [], []


def send_signal_within(seconds):
    """From another process, since this one may not get the GIL."""
    delay = random.uniform(0.01, seconds)
    sender = subprocess.Popen(["sh", "-c", f"sleep {delay:.4f}; kill -INT {os.getpid()}"])
    signals.append((time.monotonic() + delay, sender))


def no_wait(**_):
    launches.append(time.monotonic())
    if len(launches) == 2 and not signals:
        send_signal_within(LATEST)


def run_until_interrupted(signal_within):
    try:
        if signal_within:
            send_signal_within(signal_within)
        runpy.run_path(sys.argv[0], run_name="__main__")
    except KeyboardInterrupt:
        return
    except SystemExit as reason:
        if "Interrupted" in str(reason):
            return
        raise
    sys.exit("the example has ended before the signal came")


pycuda_coop.wait = no_wait
slowest, setup, wanted = 0, None, int(os.environ.get("INTERRUPTS", "4"))
for turn in range(wanted):
    start = time.monotonic()
    run_until_interrupted(setup + LATEST if turn % 2 else None)
    pycuda.autoinit.context.synchronize()
    due, sender = signals.pop()
    slowest = max(slowest, time.monotonic() - due)
    sender.wait()
    setup = setup if turn % 2 else launches[1] - start
    launches.clear()
    real_wait()
    check_next_launch()
print(f"{wanted} interrupts, of which the slowest took {slowest:.2f} s")
