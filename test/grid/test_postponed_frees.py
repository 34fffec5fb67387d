"""A free that would wait for a Grid kernel is put off. The recorder complains of one in use."""

import gc

import numpy as np
import pytest
from harness import run_script
from kernels import eventually, in_another_thread
from pycuda import driver as drv
from pycuda import gpuarray
from recorded_grids import hold, kernel, module

from pycuda_coop import wait

TEMPORARIES = {
    "array": lambda: gpuarray.empty(100, np.int32),
    "view": lambda: gpuarray.empty(100, np.int32)[5:],
    "allocation": lambda: drv.mem_alloc(4),
    "managed": lambda: drv.managed_empty(1, np.int32, mem_flags=drv.mem_attach_flags.GLOBAL),
    "mapped": lambda: drv.pagelocked_empty(1, np.int32, mem_flags=drv.host_alloc_flags.DEVICEMAP),
}


@pytest.fixture
def allocations(recorder):
    """Counts those that are live, beyond the workspace of the default stream."""
    gc.collect()
    kernel("store")(None, 1, block=32, grid=4)
    wait()
    before = recorder.live_objects()["allocations"]
    return lambda: recorder.live_objects()["allocations"] - before


@pytest.mark.parametrize("name", TEMPORARIES)
def test_temporary_argument_lives_until_wait_returns(recorder, allocations, name):
    with hold(recorder, None):
        kernel("store")(TEMPORARIES[name](), 1, block=32, grid=4)
        assert allocations() == 1
    wait()
    assert allocations() == 0


def test_it_is_freed_without_a_wait(recorder, allocations):
    with hold(recorder, None):
        kernel("store")(drv.mem_alloc(4), 1, block=32, grid=4)
    eventually(lambda: allocations() == 0)


def test_temporary_module(recorder, allocations):
    before = recorder.live_objects()["modules"]
    with hold(recorder, None):
        module.__wrapped__().get_function("alone")(block=32, grid=4)
        assert recorder.live_objects()["modules"] == before + 1
    wait()
    assert recorder.live_objects()["modules"] == before


def test_free_in_another_thread(recorder, allocations):
    with hold(recorder, None):
        kernel("store")(None, 1, block=32, grid=4)
        in_another_thread(lambda: int(drv.mem_alloc(4)))
        assert allocations() == 1
    wait()


def test_nothing_is_put_off_once_the_kernel_has_ended(allocations):
    kernel("store")(drv.mem_alloc(4), 1, block=32, grid=4)
    assert allocations() == 0


@pytest.mark.parametrize(("size", "count", "most"), [(4, 3000, 1024), (2**26, 12, 5)])
def test_what_is_kept_is_capped(recorder, allocations, size, count, most):
    kept = []
    with hold(recorder, None):
        kernel("store")(None, 1, block=32, grid=4)
        for _ in range(count):
            drv.mem_alloc(size)
            kept.append(allocations())
    wait()
    assert 2 < max(kept) <= most


def test_only_a_requested_collection_frees_it(recorder, allocations):
    """PyCUDA requests one when memory has run out."""
    threshold = gc.get_threshold()
    with hold(recorder, None):
        kernel("store")(None, 1, block=32, grid=4)
        drv.mem_alloc(4)
        gc.set_threshold(50, 1, 1)
        try:
            assert len([[] for _ in range(500_000)]) > 0
        finally:
            gc.set_threshold(*threshold)
        assert allocations() == 1
        gc.collect()
        assert allocations() == 0


def test_memory_of_another_context_is_freed_at_once(recorder, allocations):
    other = drv.Device(0).make_context()
    memory = drv.mem_alloc(4)
    other.pop()
    with hold(recorder, None):
        kernel("store")(None, 1, block=32, grid=4)
        del memory
        assert allocations() == 0
    other.detach()


@pytest.mark.recording
@pytest.mark.parametrize("end", ["context.detach()", "context.pop()"])
def test_context_that_ends_first(end):
    result = run_script(
        f"""
        import pycuda_coop
        from pycuda import driver as drv
        from recorded_grids import hold, kernel
        drv.init()
        context = drv.Device(0).make_context()
        held = hold(harness.recorder, None)
        kernel("store")(drv.mem_alloc(4), 1, block=32, grid=4)
        {end}
        """
    )
    assert result.stderr == ""
