"""Runs an example again and again in one context, with Ctrl-C at a random instant each time.

Half of the instants count from the start of the script, and half from its first wait().
"""

import os
import random
import runpy
import signal
import sys
import time

import pycuda.autoinit

import pycuda_coop

sys.argv.pop(0)
sys.path.insert(0, os.path.dirname(sys.argv[0]))
signal.signal(signal.SIGALRM, signal.default_int_handler)
real_wait, delays, waits = pycuda_coop.wait, [], []


def wait(*arguments, **keywords):
    if delays:
        signal.setitimer(signal.ITIMER_REAL, delays.pop())
    start = time.monotonic()
    real_wait(*arguments, **keywords)
    waits.append((start, time.monotonic()))


def run():
    waits.clear()
    start = time.monotonic()
    runpy.run_path(sys.argv[0], run_name="__main__")
    return time.monotonic() - start, waits[-1][1] - waits[0][0]


pycuda_coop.wait = wait
run()
whole, waiting = run()
rng, interrupted, wanted = random.Random(0), 0, int(os.environ.get("INTERRUPTS", "10"))
while interrupted < wanted:
    try:
        if interrupted % 2:
            delays[:] = [rng.uniform(1e-6, waiting)]
        else:
            signal.setitimer(signal.ITIMER_REAL, rng.uniform(1e-6, whole))
        run()
        signal.setitimer(signal.ITIMER_REAL, 0)
    except KeyboardInterrupt:
        interrupted += 1
    except SystemExit as reason:
        if "Interrupted" not in str(reason):
            raise
        interrupted += 1
    else:
        # The signal came too late. If the timing was taken under load, most others would too.
        whole, waiting = run()
    pycuda.autoinit.context.synchronize()
delays.clear()
run()  # The example checks its own result.
print(f"was right after {interrupted} interrupts")
