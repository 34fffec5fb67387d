"""A deadline for cooperative groups' grid.sync(). The device's side is groups_deadline.cuh."""

from __future__ import annotations

import math
import mmap
import struct
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from pycuda import _driver

from ... import _native
from ..._errors import BarrierTimeoutError
from ..._grid.failures import listed_blocks
from ..._pycuda import drv
from .findings import Findings

VARIABLE = "pycuda_coop_deadline"
_TICK_SECONDS = 2**20 / 1e9
_MOST_BLOCKS_PER_MULTIPROCESSOR = 32


class Deadline:
    """The report of one module's blocks that have given up."""

    def __init__(self, module: Any, seconds: float, findings: Findings) -> None:
        self._seconds, self._findings = seconds, findings
        self._ticks = math.ceil(seconds / _TICK_SECONDS)
        capacity = _MOST_BLOCKS_PER_MULTIPROCESSOR * drv.Context.get_device().multiprocessor_count
        # Our own memory, which can still be read when its context has gone.
        self._report = np.frombuffer(mmap.mmap(-1, 4 * (1 + capacity)), np.uint32)
        address = _native.map_host_memory(self._report.ctypes.data, self._report.nbytes)
        settings = struct.pack("QII", address, capacity, self._ticks)
        # Past our own wrapper and the default stream, since a capture may be open.
        stream = drv.Stream(1)
        _driver.memcpy_htod_async(module.get_global(VARIABLE)[0], settings, stream)
        _native.wait_for_stream(stream.handle)
        self._lock = threading.Lock()
        self._noticed = math.inf
        self._waiters = 0
        self._has_reported_unwaited = False
        self.unwaited: dict[str, str] = {}  # Each kernel's last line.

    def expect(self, kernel: str, line: str) -> None:
        """A launch that nobody waits for. The report does not tell which kernel it is from."""
        self.unwaited.pop(kernel, None)
        self.unwaited[kernel] = line

    @contextmanager
    def waited_for(self) -> Iterator[None]:
        """The caller takes the report itself, once that is complete."""
        with self._lock:
            self._waiters += 1
        try:
            yield
        finally:
            with self._lock:
                self._waiters -= 1

    def has_expired(self) -> bool:
        return bool(self._report[0])

    def poll(self) -> None:
        """For launches that nobody waits for. Each block that came has given up a timeout later."""
        if self.has_expired() and not self._waiters:
            self._noticed = min(self._noticed, time.monotonic())
            if time.monotonic() > self._noticed + self._seconds:
                self.take()

    def take(self, launch: dict[str, str] | None = None) -> BarrierTimeoutError | None:
        with self._lock:
            if not (blocks := int(self._report[0])):
                return None
            arrivals = self._report[1 : 1 + blocks].astype(np.int64)
            self._report[:], self._noticed = 0, math.inf
            # What follows a report may be the late blocks of the same launch.
            if not arrivals.any() or (launch is None and self._has_reported_unwaited):
                return None
            self._has_reported_unwaited |= launch is None
        # A block that was only late has come after the first one gave up.
        first = arrivals[arrivals != 0].min()
        missing = np.flatnonzero((arrivals == 0) | (arrivals >= first + self._ticks)).tolist()
        suspects = launch or dict(self.unwaited)
        kernels = " or ".join(f'"{name}"' for name in suspects) or "a kernel"
        absent = f"{listed_blocks(missing)} did not come" if missing else "some came too late"
        message = (
            f"a grid.sync() of {kernels} has waited for {self._seconds:g} s, and the kernel was "
            f"ended. Of {blocks} blocks, {absent}: look for a return, a break or a branch that "
            "they alone take. If they are only slow, raise --timeout."
        )
        line = next(reversed(suspects.values()), "?")
        self._findings.add(message, kind=(kernels, "deadline"), line=line)
        return BarrierTimeoutError(message, 0, tuple(missing))
