import gc

import harness

# isort: split
import pycuda.autoprimaryctx
import pytest
from pycuda import driver as drv

import pycuda_coop  # noqa: F401


def pytest_collection_modifyitems(config, items):
    for item in items:
        if item.path.parent.name == "gpu":
            item.add_marker(pytest.mark.gpu)
        if "recorder" in item.fixturenames:
            item.add_marker(pytest.mark.recording)
    other = "recording" if harness.ON_GPU else "gpu"
    items[:] = [item for item in items if not item.get_closest_marker(other)]


@pytest.fixture
def recorder():
    with harness.recorder.recording():
        yield harness.recorder


@pytest.fixture
def device():
    return pycuda.autoprimaryctx.device


@pytest.fixture
def hopper(device):
    if device.compute_capability() < (9, 0):
        pytest.skip("needs compute capability 9.0")


@pytest.fixture
def old_device():
    """A context on the recording driver's device 1, which has compute capability 7.5."""
    context = drv.Device(1).make_context()
    yield drv.Device(1)
    context.detach()


@pytest.fixture(autouse=True)
def _no_earlier_garbage(request):
    """Freeing it in mid-test would wait for a kernel that the test expects to be running."""
    if request.node.get_closest_marker("gpu"):
        gc.collect()


@pytest.fixture(autouse=True)
def _context_survives():
    yield
    drv.Context.synchronize()
