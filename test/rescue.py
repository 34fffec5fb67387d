"""Ends a test of a hang by means that do not depend on the code under test."""

import faulthandler
import functools
from contextlib import contextmanager

import numpy as np
from pycuda import compiler
from pycuda import driver as drv

from pycuda_coop import SourceModule

SOURCE = """
__global__ void trap_unless_released(const volatile int *released, int seconds) {
  for (long long pauses = 0; !*released; ++pauses) {
    if (pauses > 2000ll * seconds) __trap();
    __nanosleep(500000);
  }
}"""
# For a build whose polling loops end their thread after some seconds, whatever the deadline does.
POLL_CAP = "-DPYCUDA_COOP_MOST_POLLS=20000000"


@functools.cache
def capped_module(source):
    return SourceModule(source, options=[POLL_CAP])


def capped_kernel(source, name, timeout):
    kernel = capped_module(source).get_function(name)
    kernel.barrier_timeout = timeout
    return kernel


@contextmanager
def killing_the_context_after(seconds):
    """For a process of its own. A kernel runs meanwhile, so load and free nothing in the block."""
    released = drv.pagelocked_zeros(1, np.int32, mem_flags=drv.host_alloc_flags.DEVICEMAP)
    kernel, stream = (
        compiler.SourceModule(SOURCE).get_function("trap_unless_released"),
        drv.Stream(1),
    )
    address = np.uintp(released.base.get_device_pointer())
    faulthandler.dump_traceback_later(3 * seconds, exit=True)
    kernel(address, np.int32(seconds), block=(1, 1, 1), stream=stream)
    try:
        yield
    finally:
        released[0] = 1
        stream.synchronize()
        faulthandler.cancel_dump_traceback_later()
