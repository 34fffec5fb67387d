"""How much later than Context.synchronize() wait() returns, and how much CPU time it takes."""

from __future__ import annotations

import time
from collections.abc import Callable
from functools import partial

import pycuda.autoinit
from timing import interleaved, print_machine, seconds_for

import pycuda_coop

ROUNDS = 9
pause = pycuda_coop.SourceModule("""
__device__ long now() { long t; asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(t)); return t; }
__global__ void run_for(long nanoseconds) {
  for (const long start = now(); now() - start < nanoseconds;) {}
}""").get_function("run_for")


def run(milliseconds: int, wait: Callable[[], object]) -> None:
    pause(milliseconds * 10**6, block=1)
    wait()


print_machine()
for milliseconds in (1, 10, 200):
    waits = (pycuda.autoinit.context.synchronize, pycuda_coop.wait)
    ways = {wait: seconds_for(partial(run, milliseconds, wait), wait=False) for wait in waits}
    spinning, sleeping = interleaved(ways, ROUNDS).values()
    start = time.process_time()
    for _ in range(ROUNDS):
        run(milliseconds, pycuda_coop.wait)
    used = (time.process_time() - start) / ROUNDS
    print(
        f"A kernel of {milliseconds:3} ms: {1e3 * (sleeping - spinning):.2f} ms later "
        f"({sleeping / spinning:.3f}x), with {1e3 * used:.1f} ms of CPU time"
    )
