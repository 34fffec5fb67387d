"""For each launch attribute, a value and the bytes that cuda.h prescribes for it."""

import struct
from collections.abc import Callable
from contextlib import contextmanager, nullcontext
from typing import NamedTuple

import harness
from kernels import call, small
from pycuda import driver as drv

from pycuda_coop import AccessPolicyWindow, LaunchConfig, ProgrammaticEvent, capture


def untimed_event():
    return drv.Event(drv.event_flags.DISABLE_TIMING)


def event_handle(event):
    event.record()
    return harness.recorder.take_records()[-1].object


@contextmanager
def as_blackwell():
    """Has the recording device claim compute capability 10.0. Load kernels before."""
    major = drv.device_attribute.COMPUTE_CAPABILITY_MAJOR
    harness.recorder.set_device_attribute(0, major, 10)
    try:
        yield
    finally:
        harness.recorder.set_device_attribute(0, major, 9)


class Case(NamedTuple):
    name: str
    id: int
    driver: tuple[int, int]
    value: Callable[[], object]
    native: Callable[[object], bytes]
    beside: tuple = ()

    def launch(self, recorder, form="__call__", value=None):
        keywords = {self.name: self.value() if value is None else value, **dict(self.beside)}
        in_graph = self.name == "device_updatable_kernel_node"
        kernel = small("nothing")
        with as_blackwell(), capture() if in_graph else nullcontext() as graph:
            if form == "config":
                kernel(config=LaunchConfig(grid=(4, 4), block=1, **keywords))
            else:
                call(kernel, form, grid=(4, 4), format="", **keywords)
        if in_graph:
            graph.launch()
        return recorder.take_launch()


def plain(name, id, driver, value, *words, **beside):
    native = struct.pack(f"{len(words)}i", *words)
    return Case(name, id, driver, lambda: value, lambda _: native, tuple(beside.items()))


CASES = [
    plain("cooperative", 2, (9, 0), True, 1),
    plain("cluster", 4, (11, 8), (2, 4), 2, 4, 1),
    plain("cluster", 4, (11, 8), 2, 2, 1, 1),
    plain("cluster_scheduling_policy_preference", 5, (11, 8), "default", 0, cluster=2),
    plain("cluster_scheduling_policy_preference", 5, (11, 8), "spread", 1, cluster=2),
    plain("cluster_scheduling_policy_preference", 5, (11, 8), "load_balancing", 2, cluster=2),
    plain("programmatic_stream_serialization", 6, (11, 8), True, 1),
    Case(
        "programmatic_event",
        7,
        (11, 8),
        untimed_event,
        lambda event: struct.pack("P", event_handle(event)),
    ),
    Case(
        "programmatic_event",
        7,
        (11, 8),
        lambda: ProgrammaticEvent(untimed_event(), True),
        lambda value: struct.pack("Pii", event_handle(value.event), 0, 1),
    ),
    plain("priority", 8, (11, 8), -2, -2),
    plain("priority", 8, (11, 8), 0, 0),
    Case(
        "access_policy_window",
        1,
        (11, 8),
        lambda: AccessPolicyWindow(drv.mem_alloc(4096)),
        lambda window: struct.pack("PNfii", int(window.array), 4096, 1, 2, 1),
    ),
    Case(
        "access_policy_window",
        1,
        (11, 8),
        lambda: AccessPolicyWindow(
            drv.mem_alloc(4096), num_bytes=512, hit_ratio=0.25, hit="streaming", miss="normal"
        ),
        lambda window: struct.pack("PNfii", int(window.array), 512, 0.25, 1, 0),
    ),
    plain("mem_sync_domain", 10, (12, 0), "default", 0),
    plain("mem_sync_domain", 10, (12, 0), "remote", 1),
    Case("mem_sync_domain_map", 9, (12, 0), lambda: (2, 3), lambda _: b"\2\3"),
    Case(
        "launch_completion_event",
        12,
        (12, 3),
        untimed_event,
        lambda event: struct.pack("P", event_handle(event)),
    ),
    plain("device_updatable_kernel_node", 13, (12, 4), True, 1),
    plain("preferred_shared_memory_carveout", 14, (12, 5), 75, 75),
    plain("preferred_shared_memory_carveout", 14, (12, 5), 0, 0),
    plain("preferred_cluster", 11, (12, 8), (4, 2), 4, 2, 1, cluster=2),
    plain("nvlink_util_centric_scheduling", 16, (13, 0), True, 1),
    plain("portable_cluster_size_mode", 17, (13, 2), "default", 0),
    plain("portable_cluster_size_mode", 17, (13, 2), "require_portable", 1),
    plain("portable_cluster_size_mode", 17, (13, 2), "allow_non_portable", 2),
    plain("shared_memory_mode", 18, (13, 2), "default", 0),
    plain("shared_memory_mode", 18, (13, 2), "require_portable", 1),
    plain("shared_memory_mode", 18, (13, 2), "allow_non_portable", 2),
]
