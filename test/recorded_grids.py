"""Grid kernels on the recording driver, where a test plays the device's part."""

import ctypes
import functools
import struct
import threading
from contextlib import ExitStack
from types import SimpleNamespace

from kernels import eventually

from pycuda_coop import SourceModule

HEADER = "#include <pycuda_coop/grid.cuh>\nusing pycuda_coop::Grid;\n"
SOURCE = """
struct Step { int n; double dt; };
extern "C" __global__ void store(Grid grid, int *out, int value) { *out = grid.sum(value); }
__global__ void alone(const Grid grid) { grid.sync(); }
__global__ void stepper(Grid grid, char tag, Step step, float *x) { *x = step.dt + tag; }
__device__ __noinline__ void helper(Grid &grid) { grid.sync_with(0); }
__global__ void meets(Grid grid) { helper(grid); }
template <class T> __global__ void typed(Grid grid, T *x) { *x = grid.max(*x); }
__global__ void mixed(Grid grid, void (*other)()) { grid.sync_with(0), other(); }
__global__ void constant(const __grid_constant__ Grid grid) { grid.sync(); }
__global__ void second(int n, Grid grid) {}
__global__ void pointed_to(const Grid *grid) {}
"""
BARRIER, PROGRESS, CONTROL_BYTES = 0, 544, 768  # Offsets in grid_control.
WATCHERS, IS_STOPPING, HAS_ENDED_EARLY, FAILURES = range(4)  # Words of host_control.


@functools.cache
def module():
    return SourceModule(HEADER + SOURCE)


def kernel(name="alone"):
    return module().get_function(name)


def grid_of(launch):
    """grid_arguments, of layout.h."""
    names = ["control", "neighbour_counters", "values", "host", "totals", "timeout"]
    names += ["half", "name", "launch"]
    fields = struct.unpack_from("6Q3I", launch.parameters[0])
    return SimpleNamespace(**dict(zip(names, fields, strict=True)))


def launched(recorder, function=None, **keywords):
    (function or kernel())(**{"block": 32, "grid": 4} | keywords)
    return grid_of(recorder.take_launch())


def words(address, count=1):
    """The recording driver's device memory is the host's."""
    return (ctypes.c_int32 * count).from_address(address)


def is_stopping(grid):
    return words(grid.host, 4)[IS_STOPPING] != 0


def is_zeroed(grid):
    counters = words(grid.control, (grid.values - grid.control) // 4)
    return not is_stopping(grid) and not any(counters)


def hold(recorder, stream):
    """Keeps the stream busy until the result is closed. Any thread may do that."""
    stack = ExitStack()
    # That thread must not be the one to drop the stream.
    stack.enter_context(recorder.busy(stream and SimpleNamespace(handle=stream.handle)))
    return stack


def end_when_stopped(grid, held, *, ends_early=True):
    eventually(lambda: is_stopping(grid))
    words(grid.host, 4)[HAS_ENDED_EARLY] = ends_early
    held.close()


def as_device(recorder, stream, act=None, *, until_stopped=True, ends_early=True):
    """Launches a kernel, which does `act` once it is watched. Returns its Grid."""
    held = hold(recorder, stream)
    grid = launched(recorder, stream=stream)

    def run():
        with held:
            if act:
                eventually(lambda: words(grid.host)[WATCHERS] != 0)
                act(grid)
            if until_stopped:
                end_when_stopped(grid, held, ends_early=ends_early)

    threading.Thread(target=run).start()
    return grid
