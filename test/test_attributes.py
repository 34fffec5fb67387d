import re

import numpy as np
import pytest
from attribute_cases import CASES, as_blackwell, untimed_event
from harness import ROOT
from kernels import FORMS, small
from pycuda import driver as drv
from pycuda import gpuarray

from pycuda_coop import (
    AccessPolicyWindow,
    LaunchConfig,
    ProgrammaticEvent,
    UnsupportedError,
    capture,
)
from pycuda_coop._attributes import ATTRIBUTES


def test_every_attribute_has_a_case_and_a_row_in_the_manual():
    assert {case.name for case in CASES} == set(ATTRIBUTES)
    manual = (ROOT / "doc/attributes.rst").read_text()
    assert set(re.findall(r"\* - ``(\w+)``", manual)) == set(ATTRIBUTES)


@pytest.mark.parametrize("form", [*FORMS, "config"])
@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_native_value(recorder, case, form):
    if case.name == "device_updatable_kernel_node" and form == "prepared_timed_call":
        with pytest.raises(drv.LogicError, match="prepared_timed_call cannot be recorded"):
            case.launch(recorder, form)
        return
    if case.name == "cooperative":
        case = case._replace(beside=(("priority", 0),))  # Alone, it has an entry point of its own.
    value = case.value()
    launch = case.launch(recorder, form, value)
    assert launch.entry == "cuLaunchKernelEx"
    assert len(launch.attributes) == 1 + len(case.beside)
    assert launch.attributes[case.id] == case.native(value).ljust(64, b"\0")


def test_all_at_once(recorder):
    values = {case.name: case.value() for case in CASES}
    kernel = small("nothing")
    with as_blackwell(), capture() as graph:
        kernel(block=1, grid=(4, 4), **values)
    graph.launch()
    assert set(recorder.take_launch().attributes) == {case.id for case in CASES}


@pytest.mark.parametrize("off", [False, None])
def test_off_is_the_same_as_omitted(recorder, off):
    small("nothing")(block=1, **dict.fromkeys(ATTRIBUTES, off))
    assert recorder.take_launch().entry == "cuLaunchKernel"


def test_numpy_values(recorder):
    small("nothing")(
        block=1, grid=2, cooperative=np.True_, cluster=np.int64(2), priority=np.int8(-1)
    )
    assert set(recorder.take_launch().attributes) == {2, 4, 8}
    small("nothing")(block=1, cooperative=np.False_)
    assert recorder.take_launch().entry == "cuLaunchKernel"


@pytest.mark.parametrize(
    ("name", "value", "allowed"),
    [
        ("cooperative", "yes", "True or False"),
        ("cooperative", 2, "True or False"),
        ("cluster", 0, "a positive integer"),
        ("cluster", (1, 1, 1, 1), "tuple of up to three"),
        ("cluster", 2.0, "a positive integer"),
        ("cluster", True, "a positive integer"),
        ("priority", 0.5, "an integer"),
        ("priority", 2**31, "to 2147483647"),
        ("preferred_shared_memory_carveout", 101, "from 0 to 100"),
        ("mem_sync_domain", "far", '"default", "remote"'),
        ("mem_sync_domain", 1, '"default", "remote"'),
        ("mem_sync_domain_map", (0,), r"\(default, remote\)"),
        ("mem_sync_domain_map", (0, -1), r"\(default, remote\)"),
        ("programmatic_event", 1, "Event or a ProgrammaticEvent"),
        ("launch_completion_event", object(), "Event"),
        ("access_policy_window", 4096, "AccessPolicyWindow"),
    ],
)
def test_bad_value(name, value, allowed):
    kernel = small("nothing").prepare("")
    for attempt in (
        lambda: kernel(block=1, **{name: value}),
        lambda: kernel.prepared_call(1, 1, **{name: value}),
        lambda: LaunchConfig(block=1, **{name: value}),
    ):
        with pytest.raises(ValueError, match=f"{name} must be .*{allowed}"):
            attempt()


@pytest.mark.parametrize(
    "keywords",
    [
        {"num_bytes": 65},
        {"num_bytes": -1},
        {"num_bytes": 1.0},
        {"hit_ratio": 2},
        {"hit": "hot"},
        {"miss": "persisting"},
    ],
)
def test_bad_window(keywords):
    with pytest.raises(ValueError, match=f"{next(iter(keywords))} must be"):
        AccessPolicyWindow(gpuarray.empty(16, np.float32), **keywords)


def test_bad_parts():
    with pytest.raises(ValueError, match="host memory"):
        AccessPolicyWindow(np.zeros(4))
    with pytest.raises(ValueError, match="not int"):
        AccessPolicyWindow(4096)
    with pytest.raises(ValueError, match="event must be"):
        ProgrammaticEvent(None)
    with pytest.raises(ValueError, match="trigger_at_block_start"):
        ProgrammaticEvent(untimed_event(), "yes")


@pytest.mark.usefixtures("hopper")
def test_window_past_the_devices_limit(device):
    limit = device.max_access_policy_window_size
    with pytest.raises(ValueError, match=f"{limit + 4096} bytes.* allows {limit}"):
        small("nothing")(
            block=1, access_policy_window=AccessPolicyWindow(drv.mem_alloc(limit + 4096))
        )


@pytest.mark.usefixtures("hopper")
def test_domain_map_is_checked_against_the_device():
    kernel = small("nothing")
    kernel(block=1, mem_sync_domain_map=(0, 3))
    with pytest.raises(ValueError, match="4 memory sync domains: use 0 to 3"):
        kernel(block=1, mem_sync_domain_map=(0, 4))


@pytest.mark.usefixtures("hopper")
@pytest.mark.parametrize("name", ["programmatic_event", "launch_completion_event"])
def test_event_with_timing(name):
    with pytest.raises(ValueError, match=f"{name}.*DISABLE_TIMING"):
        small("nothing")(block=1, stream=drv.Stream(), **{name: drv.Event()})


def test_device_updatable_needs_a_capture():
    with pytest.raises(ValueError, match=r"only in capture\(\)"):
        small("nothing")(block=1, stream=drv.Stream(), device_updatable_kernel_node=True)


@pytest.mark.usefixtures("hopper")
def test_dependent_launch_of_a_kernel_for_an_older_architecture():
    from pycuda import compiler

    ptx = compiler.compile("__global__ void old() {}", arch="sm_80", target="ptx")
    kernel = drv.module_from_buffer(ptx).get_function("old")
    with pytest.raises(UnsupportedError, match=r"sm_90.*sm_80"):
        kernel(block=1, programmatic_stream_serialization=True)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("cluster", 2),
        ("preferred_cluster", 2),
        ("cluster_scheduling_policy_preference", "spread"),
        ("portable_cluster_size_mode", "default"),
        ("programmatic_stream_serialization", True),
        ("mem_sync_domain", "remote"),
    ],
)
def test_device_too_old(recorder, old_device, name, value):
    with pytest.raises(UnsupportedError, match=f"{name}=.*compute capability.*{old_device.name()}"):
        small("nothing")(block=1, grid=2, **{name: value})
    assert recorder.take_launches() == []


def test_preferred_cluster(recorder):
    kernel = small("nothing")
    with pytest.raises(UnsupportedError, match=r"compute capability 10\.0"):
        kernel(block=1, grid=4, cluster=2, preferred_cluster=4)
    with as_blackwell():
        kernel(block=256, grid="max", cluster=2, preferred_cluster=10)
        assert recorder.take_launch().grid == (1050, 1, 1)
        with pytest.raises(drv.LogicError, match="6 is no multiple of 4"):
            kernel(block=1, grid=6, cluster=2, preferred_cluster=4)
        with pytest.raises(drv.LogicError, match="needs cluster="):
            kernel(block=1, grid=4, preferred_cluster=4)


def test_shared_memory_mode_replaces_the_opt_in(recorder):
    kernel = small("nothing")
    kernel(
        block=256,
        grid="max",
        shared=100_000,
        shared_memory_mode="allow_non_portable",
        cooperative=True,
    )
    assert recorder.take_launch().grid == (264, 1, 1)
    assert kernel.max_dynamic_shared_size_bytes == 49152
    for grid in (1, "max"):
        with pytest.raises(drv.LogicError, match=r"100000 bytes.*require_portable.* 49152"):
            kernel(block=1, grid=grid, shared=100_000, shared_memory_mode="require_portable")
    with pytest.raises(UnsupportedError, match=r"CUDA 13\.4"):
        kernel(block=1, shared_memory_mode="allow_oversized_shared_memory")


def test_cluster_size_mode_shapes_the_largest_grid(recorder):
    small("nothing")(
        block=256, grid="max", cluster=16, portable_cluster_size_mode="allow_non_portable"
    )
    assert recorder.take_launch().grid == (992, 1, 1)
